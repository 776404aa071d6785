#pragma once

#include <vector>

#include "driver_shim/kernel/hbl/context.h"

namespace hblsim::kernel {

// A completion queue on one port, one on every port ("native"), or a port's congestion queue.
class Cq : public Object {
 public:
  static constexpr std::string_view kKind = "CQ";

  Cq(Call& call, Context& context, const formats::abi::hbl::CreateCqRequest& request,
     std::uint32_t entries, std::shared_ptr<EventFile> events, std::uint64_t cookie);
  ~Cq() override;

  std::string name() const override;
  void before_destroy(Call& call) override;

  // As the reply gives it.
  std::uint32_t entries() const { return native_ ? 0 : parts_.front().hardware->entries; }
  std::vector<formats::abi::hbl::CreateCqReply> driver_reply() const;
  std::uint32_t events_read() const { return events_.events_read; }

  // Where completions of a QP on `port` go. Only the CQ's number reaches the hardware.
  std::shared_ptr<HardwareCq> serving(Call& call, std::string_view field, const Port& port) const;

 private:
  struct Part {
    Port* port;
    std::shared_ptr<HardwareCq> hardware;
    MmapHandle ring;
    MmapHandle index;
    MmapHandle registers;
    Cleanup disable;
  };

  void add_completion_queue(Call& call, std::uint32_t port, std::uint32_t entries);
  void add_congestion_queue(Call& call, std::uint32_t port, std::uint32_t entries);
  Part& add_part(Port& port, std::shared_ptr<HardwareCq> hardware, std::uint32_t entries);
  std::string name_of(const Part& part) const;

  Context& context_;
  bool native_;
  bool congestion_;
  EventSource events_;
  std::vector<Part> parts_;
};

}  // namespace hblsim::kernel
