// One card, as a black box: registers in, DMA and interrupts out, and 24 Ethernet ports.
#pragma once

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <systemc>
#include <tlm>
#include <vector>

#include "formats/registers.h"
#include "sim/card_dma.h"
#include "sim/config/card_params.h"
#include "sim/core/packet.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"

namespace hblsim {

class CardParts;
class DmaInitiator;
namespace nic {
class Port;
}

class Card : public sc_core::sc_module {
 public:
  // `params`, `log` and `probes` must outlive the card. `index` names it to observers.
  Card(const sc_core::sc_module_name& name, unsigned index, const CardParams& params, Log& log,
       Probes& probes);
  ~Card() override;

  // formats/registers.h is the map. Blocking transport that never waits, and debug transport. A
  // store to a user page or a sync object is posted: it acts after its annotated delay and the PCIe
  // latency. Anything else acts at once.
  tlm_utils::simple_target_socket<Card> registers{"registers"};

  // Reads and writes of host memory by bus address, one at a time, issued at the moment they reach
  // the host. The target may wait, annotate a delay or grant DMI. An error response is a bus fault.
  tlm_utils::simple_initiator_socket<Card> dma{"dma"};

  // Carries the vector. A handler may use the registers.
  tlm::tlm_analysis_port<unsigned> interrupt{"interrupt"};

  // Returns the card to its state at power-on, HBM included, and forgets the DMA under way. Cables
  // and injected faults stay. Throws std::logic_error from within one of the model's own events.
  void reset();
  // For whatever holds on to the engines: `release` runs before a reset, and `attach` after it.
  // The card forgets the hook when its owner lets go of it.
  struct ResetHook {
    std::function<void()> release;
    std::function<void()> attach;
  };
  [[nodiscard]] std::shared_ptr<void> on_reset(ResetHook hook);

  // Where frames enter a port.
  FrameSink& input(unsigned port);
  // Plugs in the cable that a port sends into, which brings its link up with no event. Returns the
  // port's input.
  FrameSink& connect(unsigned port, FrameSink& cable);
  void set_link(unsigned port, bool up);

  const formats::regs::PortCounters& counters(unsigned port) const;

  // One line for each QP that has unfinished work, saying what it waits for. Changes nothing.
  std::vector<std::string> waiting_qps() const;

  // These read with no effect on the card, and unseen by observers.
  void peek_registers(std::uint64_t address, std::span<std::uint8_t> into);
  void peek_memory(std::uint64_t bus_address, std::span<std::uint8_t> into);

  // Internal: a port's engines and seams, for RTL and for observers that look inside.
  nic::Port& core(unsigned port);

  // Internal: DMA by plain calls, in place of the socket. Returns the server that it replaces. One
  // that gives no result gives it to finish_dma() later, and gets no other access until then.
  DmaServer serve_dma(DmaServer server, DmaWrites writes);
  void finish_dma(const DmaResult& result);

  // Internal: sees each register access first, and returns true to keep it from the card.
  std::function<bool(bool write, std::uint64_t address, std::span<std::uint8_t> data, Time delay)>
      intercept_registers;

  // Fault injection. `hold` is asked once for each request that crosses the seam into `engine`, and
  // that request and those behind it wait so long. Throws std::invalid_argument for a name that is
  // not in kStallableEngines.
  static constexpr std::array<std::string_view, 10> kStallableEngines{
      "doorbell_fifo", "qp_context", "scheduler",   "wqe_fetch", "tx", "rx",
      "mmu",           "cq_writer",  "event_queue", "patcher"};
  void stall(unsigned port, std::string_view engine, std::function<Time()> hold);
  // `fails` is asked once for each translation, and true makes it fault.
  void fail_translations(unsigned port, std::function<bool()> fails);

 private:
  struct Plug final : FrameSink {
    void receive(PacketPtr packet, Time at) override { mac->receive(std::move(packet), at); }

    FrameSink* mac = nullptr;
    FrameSink* cable = nullptr;
    bool up = false;
  };

  void power_on();
  void inject(std::function<void()> fault);
  void access_registers(tlm::tlm_generic_payload& access, sc_core::sc_time& delay);
  unsigned debug_registers(tlm::tlm_generic_payload& access);
  Time start_dma(const DmaAccess& access);
  void conclude_dma(const DmaResult& result);
  void invalidate_dmi(sc_dt::uint64 first, sc_dt::uint64 last);

  unsigned index_;
  const CardParams& params_;
  Log& log_;
  Probes& probes_;
  std::array<Plug, formats::regs::kPorts> plugs_;
  std::vector<std::function<void()>> faults_;
  std::vector<std::weak_ptr<ResetHook>> reset_hooks_;

  std::unique_ptr<DmaInitiator> initiator_;
  DmaServer server_;  // if empty, `initiator_` serves
  DmaWrites writes_ = DmaWrites::kAwaited;
  DmaAccess access_{};
  std::unique_ptr<CardParts> parts_;
};

// A sink for a Log. It makes each line a SystemC report of the type "/hblsim/" and the line's
// label: a warning for "warning" and "refusal", and otherwise information.
void report_to_systemc(std::string_view line);

}  // namespace hblsim
