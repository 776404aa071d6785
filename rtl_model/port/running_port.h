#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rtl_model/plugin/port_adapter.h"
#include "rtl_model/port/axi_lite.h"
#include "rtl_model/port/axi_memory.h"
#include "rtl_model/port/ethernet.h"
#include "rtl_model/port/monitor.h"

namespace hblsim::rtl {

// One instance of a port in RTL, with the far ends of its buses, and its adapter.
class RunningPort : Agent {
 public:
  struct Pins {
    Instance& rtl;
    Signal busy{rtl, "busy_o", Signal::kOutput, 1};
    Signal irq{rtl, "irq_o", Signal::kOutput, 1};
    Signal retire_valid{rtl, "retire_valid_o", Signal::kOutput, 1};
    Signal retire_qpn{rtl, "retire_qpn_o", Signal::kOutput, 32};
    Signal retire_index{rtl, "retire_index_o", Signal::kOutput, 32};
  };

  RunningPort(Harness& harness, nic::Port& port, Monitor& monitor, const hblsim_rtl_plugin& plugin,
              const hblsim_port_adapter& adapter);

  // Calls one of the adapter's functions, if it has it.
  void call(auto function, auto... args) {
    if (adapter_.*function != nullptr) (adapter_.*function)(adapter_state_.get(), args...);
  }
  // A driver waits for its writes before it tells a peer, so frames wait for those made so far.
  void end_set_up() { set_up_writes_ = registers_.writes_made(); }
  void deliver(PacketPtr packet, Time at) { ethernet_.deliver(std::move(packet), at); }
  // Ends the run.
  void refuse(const std::string& what);

 private:
  static hblsim_port_host host_for(RunningPort* self);
  AxiMemory::Target target();
  Done and_wake(Done done);
  bool is_register(std::uint64_t address) const;
  Time write_memory(std::uint64_t address, std::span<const std::uint8_t> data, Time began);

  void drive() override {}
  bool sample() override;
  Time next() const override;

  nic::PortServices& port_;
  Monitor& monitor_;
  Design design_;
  Pins pins_{design_.rtl()};
  AxiLiteMaster registers_{design_.rtl(), design_.stall()};
  AxiMemory memory_{design_.rtl(), design_.stall(), target()};
  Ethernet ethernet_;

  std::uint64_t set_up_writes_ = 0;
  bool in_interrupt_ = false;
  bool worked_ = false;  // since it was last at rest
  TimedQueue<std::string> refusals_;

  const hblsim_port_host host_ = host_for(this);
  const hblsim_port_adapter& adapter_;
  std::unique_ptr<void, void (*)(void*)> adapter_state_{adapter_.create(&host_), adapter_.destroy};
};

}  // namespace hblsim::rtl
