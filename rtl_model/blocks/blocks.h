// What the harness knows of each block.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>

#include "rtl_model/harness.h"
#include "rtl_model/instance.h"
#include "rtl_model/random.h"
#include "sim/gaudi/qp_table.h"

namespace hblsim::rtl {

// The geometry of the built-in caches. set_mask_i can shrink them, down to one set.
inline constexpr std::uint32_t kWays = 4;
inline constexpr std::uint32_t kContextSets = 64;
inline constexpr std::uint32_t kTlbSets = 16;
inline constexpr std::uint32_t kTableLines = 16;

constexpr std::uint32_t set_mask(std::uint32_t entries, std::uint32_t max_sets) {
  return std::clamp(entries / kWays, 1U, max_sets) - 1;
}

// An instance of a block, with what looks at it.
struct Device {
  Device(const hblsim_rtl_plugin& plugin, std::uint64_t seed, bool random_state)
      // It draws either way, so that the stalls stay the same.
      : random(seed),
        instance(plugin,
                 static_cast<std::uint32_t>(random.bits() | 1) & (random_state ? ~0U : 0U)) {}

  Random random;
  Instance instance;
  std::vector<std::unique_ptr<Watcher>> watchers;
};

// What an exercise sets, for a block that is in no card.
struct Alone {
  Device& device;
  std::function<bool()> stall;         // in place of the harness'
  std::optional<unsigned> sole_stall;  // picks one channel out, which alone stalls, and for long
  std::uint32_t first_index = 0;       // cq_writer's register
};

struct Placement {
  Harness& harness;
  gaudi::QpTable& qps;
  std::string_view block;
  const hblsim_rtl_plugin& plugin;
  const Alone* alone = nullptr;
};

// Holds one engine's seams on one port.
class Socket {
 public:
  virtual ~Socket() = default;
};

// Makes the engine at the first request that needs it.
template <class Engine>
class LazySocket : public Socket {
 public:
  explicit LazySocket(const Placement& placement) : placement_(placement) {}

 protected:
  Engine& engine() {
    if (!engine_) engine_ = std::make_unique<Engine>(placement_);
    return *engine_;
  }
  bool made() const { return engine_ != nullptr; }

 private:
  Placement placement_;
  std::unique_ptr<Engine> engine_;
};

struct BlockType {
  const hblsim_rtl_plugin* (*built_in)();
  // Throws std::invalid_argument if a port of the contract is missing or of another shape.
  void (*check_ports)(Instance& rtl);
  std::unique_ptr<Socket> (*install)(const Placement& placement);
};

template <class Pins, class SocketType>
constexpr BlockType block_type(const hblsim_rtl_plugin* (*built_in)()) {
  return {built_in, [](Instance& rtl) { [[maybe_unused]] const Pins pins(rtl); },
          [](const Placement& placement) -> std::unique_ptr<Socket> {
            return std::make_unique<SocketType>(placement);
          }};
}

struct Library {
  void* handle;
  const hblsim_rtl_plugin* plugin;
};
// Throws std::invalid_argument unless it is a plug-in that `check_ports` accepts as `name`.
Library load(const std::string& path, std::string_view name, void (*check_ports)(Instance& rtl));

extern const BlockType kQpContext;
extern const BlockType kWqeFetch;
extern const BlockType kMmu;
extern const BlockType kCqWriter;

}  // namespace hblsim::rtl
