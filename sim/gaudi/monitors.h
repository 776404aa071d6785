#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "formats/sync_manager.h"
#include "sim/config/card_params.h"
#include "sim/memory/sync_objects.h"
#include "sim/probes/log.h"

namespace hblsim::gaudi {

// The sync managers' monitors. An armed one waits until each of its sync objects has reached a
// value, and then writes its payload words, once.
class Monitors {
 public:
  // Makes a 4-byte store at an address in the card's window. False if nothing there takes one.
  using Store = std::function<bool(std::uint64_t address, std::uint32_t word)>;

  Monitors(unsigned card, const CardParams& params, Log& log, SyncObjects& objects, Store store);

  // A word of a sync manager has been written.
  void written(std::uint32_t address);
  void clear() {
    armed_.clear();
    payloads_.clear();
  }

 private:
  using Register = formats::sync_manager::Register;

  struct Id {
    std::uint32_t group;  // its offset from the register base
    unsigned number;

    auto operator<=>(const Id&) const = default;
  };
  struct Watch {
    std::uint32_t first_object;
    std::uint32_t value;
    bool equal;
    unsigned pending;  // a bit for each object that has yet to reach the value
  };
  struct Payload {
    Id monitor;
    std::uint64_t address;
    std::uint32_t word;
  };

  std::uint32_t read(Id monitor, Register kind) const;
  std::string name(Id monitor) const;
  void arm(Id monitor);
  // True if it has fired.
  bool update(Id monitor, Watch& watch);
  void fire(Id monitor);
  void deliver(const Payload& payload);

  unsigned card_;
  const CardParams& params_;
  Log& log_;
  SyncObjects& objects_;
  const formats::sync_manager::Layout& layout_ = objects_.layout();
  Store store_;
  std::map<Id, Watch> armed_;
  TimedQueue<Payload> payloads_{[this](const Payload& payload) { deliver(payload); }};
};

}  // namespace hblsim::gaudi
