// One card, as a black box: registers in, DMA and interrupts out, and 24 Ethernet ports.
#pragma once

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <systemc>
#include <tlm>
#include <vector>

#include "formats/registers.h"
#include "sim/config/card_params.h"
#include "sim/core/packet.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"

namespace hblsim {

class CardParts;
namespace nic {
class Port;
}

class Card : public sc_core::sc_module {
 public:
  // `params`, `log` and `probes` must outlive the card. `index` names it to observers.
  Card(const sc_core::sc_module_name& name, unsigned index, const CardParams& params, Log& log,
       Probes& probes);
  ~Card() override;

  // formats/registers.h is the map. Blocking transport that never waits. A store to a user page or
  // a sync object is posted: it acts after its annotated delay and the PCIe latency. Anything else
  // acts at once.
  tlm_utils::simple_target_socket<Card> registers{"registers"};

  // Reads and writes of host memory by bus address, issued at the moment they reach the host. The
  // target must not wait; a delay that it annotates on a read is added. An error response reads as
  // zeros.
  tlm_utils::simple_initiator_socket<Card> dma{"dma"};

  // Carries the vector. A handler may use the registers.
  tlm::tlm_analysis_port<unsigned> interrupt{"interrupt"};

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

  // Fault injection. `hold` is asked once for each request that crosses the seam into `engine`, and
  // that request and those behind it wait so long. Throws std::invalid_argument for a name that is
  // not in kStallableEngines.
  static constexpr std::array<std::string_view, 9> kStallableEngines{
      "doorbell_fifo", "qp_context", "scheduler",  "wqe_fetch", "tx", "rx",
      "mmu",           "cq_writer",  "event_queue"};
  void stall(unsigned port, std::string_view engine, std::function<Time()> hold);
  // `fails` is asked once for each translation, and true makes it fault.
  void fail_translations(unsigned port, std::function<bool()> fails);

 private:
  void access_registers(tlm::tlm_generic_payload& access, sc_core::sc_time& delay);
  Time access_host(bool write, std::uint64_t address, std::span<std::uint8_t> data);

  tlm::tlm_generic_payload dma_access_;
  std::unique_ptr<CardParts> parts_;
};

}  // namespace hblsim
