// A CPU that drives a card through its register socket, and has its memory as plain bytes.
#pragma once

#include <algorithm>
#include <span>

#include "formats/queues.h"
#include "sim/card.h"
#include "sim/config/site.h"
#include "sim/gaudi/contexts.h"
#include "testbench/driver/work_request.h"

namespace example {

namespace formats = hblsim::formats;
namespace regs = hblsim::formats::regs;

inline constexpr const hblsim::ChipFacts& kChip = hblsim::kGaudi2;
inline constexpr unsigned kPort = 0;
inline constexpr unsigned kFifo = 0;
inline constexpr unsigned kCq = 2;
inline constexpr std::uint32_t kQpn = 1;
inline constexpr std::uint32_t kEntries = 16;

// Each node's memory, by bus address.
inline constexpr std::uint64_t kSendRing = 0x1000;
inline constexpr std::uint64_t kReceiveRing = 0x2000;
inline constexpr std::uint64_t kCqRing = 0x3000;
inline constexpr std::uint64_t kCqIndex = 0x4000;
inline constexpr std::uint64_t kFifoIndex = 0x4040;
inline constexpr std::uint64_t kSource = 0x1'0000;
inline constexpr std::uint64_t kDestination = 0x8'0000;
inline constexpr std::uint64_t kMemoryBytes = 1 << 20;

// The least of a driver. Under the kernel's ASID nothing is translated, so it needs no page tables.
class Cpu : public sc_core::sc_module {
 public:
  Cpu(const sc_core::sc_module_name& name, std::span<std::uint8_t> memory)
      : sc_module(name), memory_(memory) {}

  // Opens the port, and connects one QP to the same QP at the cable's other end.
  void set_up() {
    const std::uint64_t contexts = kChip.hbm.base;
    store(regs::kPortSetup.at(), regs::PortSetup{.open = 1,
                                                 .requester_contexts = contexts,
                                                 .responder_contexts = contexts + 0x1000,
                                                 .qp_count = kQpn + 1});
    store(regs::kWqArrays.at(),
          regs::WqArrays{.send_base = kSendRing, .receive_base = kReceiveRing});
    store(regs::kCq.at(kCq), regs::Ring{1, regs::kKernelAsid, kCqRing, kEntries, kCqIndex});
    store(regs::kFifo.at(kFifo), regs::Fifo{.enabled = 1, .ci_address = kFifoIndex});

    const hblsim::Route route{.mac = hblsim::kBroadcastMac, .qpn = kQpn};
    const hblsim::RequesterContext requester{.route = route,
                                             .cq = kCq,
                                             .wq_type = formats::wq_type::kWrite,
                                             .mtu = 3,  // 8 KiB
                                             .timer_granularity = 13,
                                             .ack_request_frequency = 8,
                                             .last_index = kEntries - 1,
                                             .burst = 16,
                                             .valid = true};
    const hblsim::ResponderContext responder{
        .route = route, .cq = kCq, .peer_qpn = kQpn, .valid = true};
    store_context(false, requester.encode());
    store_context(true, responder.encode());
  }

  // Fills the first entry of the QP's rings, and rings the doorbell.
  void post(const hblsim::bench::WorkRequest& request) {
    const auto entries = hblsim::bench::encode(kChip.chip, request, 0);
    std::ranges::copy(entries.send, memory_.subspan(kSendRing, entries.send.size()).begin());
    std::ranges::copy(entries.receive,
                      memory_.subspan(kReceiveRing, entries.receive.size()).begin());
    store(regs::fifo_slot(kFifo), formats::place(formats::doorbell::kPi, 1) |
                                      formats::place(formats::doorbell::kQpn, kQpn));
  }

  void await_cqe() {
    while (
        !formats::get<bool>(memory_.subspan(kCqRing, formats::cqe::kBytes), formats::cqe::kValid)) {
      wait(10, sc_core::SC_NS);
    }
  }

  tlm_utils::simple_initiator_socket<Cpu> socket{"socket"};

 private:
  void store_context(bool responder, std::span<const std::uint8_t> context) {
    regs::ContextWrite block{.qpn = kQpn, .responder = responder};
    std::ranges::copy(context, block.data.begin());
    block.mask.fill(0xFF);
    store(regs::kContextWrite.at(), block);
  }

  // A block of registers is written whole, in one burst.
  template <class Block>
  void store(std::uint64_t offset, Block block) {
    tlm::tlm_generic_payload access;
    access.set_write();
    access.set_address(regs::port_window(kPort) + offset);
    access.set_data_ptr(reinterpret_cast<unsigned char*>(&block));
    access.set_data_length(sizeof block);
    access.set_streaming_width(sizeof block);
    sc_core::sc_time delay;
    socket->b_transport(access, delay);
    if (access.is_response_error()) SC_REPORT_ERROR(name(), access.get_response_string().c_str());
  }

  std::span<std::uint8_t> memory_;
};

}  // namespace example
