// The RDMA driver of a Gaudi card, with the state that outlasts a context.
#pragma once

#include "driver_shim/kernel/accel/compute_device.h"
#include "driver_shim/kernel/base/rdma_driver.h"
#include "driver_shim/kernel/hbl/context.h"
#include "formats/queues.h"
#include "sim/core/timed_queue.h"

namespace hblsim::kernel {

// State that the real driver wrongly keeps. It changes nothing here, and serves only to warn.
struct DriverHistory {
  struct OfPort {
    bool adaptive_timeout = false;
    bool back_pressure = false;
    std::bitset<formats::regs::kCqs> cqs_left_with_entries;
  };

  bool last_port_was_advanced = false;
  std::array<OfPort, formats::regs::kPorts> ports;
};

class GaudiDriver final : public RdmaDriver {
 public:
  GaudiDriver(Board& board, ComputeDevice& compute, Sysfs& sysfs);

  // The names that the trace gives those of its verbs that travel as write commands.
  static std::vector<std::string_view> command_names();

  void boot() override;
  std::shared_ptr<File> open_uverbs(const std::string& path) override;
  void handle_events(unsigned port) override;
  std::vector<NetlinkResource> resources() const override;

  ComputeDevice& compute() const { return compute_; }
  RangeAllocator& wq_pool() { return wq_pool_; }
  Macro& macro_of(unsigned port) { return macros_.at(port / 2); }
  DriverHistory& history() { return history_; }
  const Context* context() const { return context_.get(); }

  Context& open_context(Call& call, const formats::abi::hbl::GetContextRequest& request);
  // Destroys the context's objects, and runs `done` when their QPs have drained.
  void close_context(std::function<void()> done);
  void drain(Port& port, std::uint32_t qpn);

 private:
  struct Draining {
    Port* port;
    std::uint32_t qpn;
  };

  void end_drain(Draining qp);
  void dispatch(Port& port, formats::eqe::Type type, std::uint32_t subject, std::uint32_t data);
  void handle_qp_error(Port& port, std::uint32_t qpn, std::uint32_t syndrome);

  ComputeDevice& compute_;
  RangeAllocator wq_pool_;
  std::array<Macro, formats::regs::kPorts / 2> macros_;
  DriverHistory history_;

  TimedQueue<Draining> draining_;
  std::function<void()> on_closed_;  // set while a close waits
  std::unique_ptr<Context> context_;
};

}  // namespace hblsim::kernel
