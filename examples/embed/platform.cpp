// A SystemC platform of two nodes, each a CPU, a memory and an hblsim card. One CPU writes into the
// other's memory, over a cable. The cards are reached through their sockets alone.
#include <algorithm>
#include <iostream>
#include <random>

#include "formats/queues.h"
#include "sim/card.h"
#include "sim/config/site.h"
#include "sim/fabric/link.h"
#include "sim/gaudi/contexts.h"
#include "testbench/driver/work_request.h"

namespace {

namespace formats = hblsim::formats;
namespace regs = hblsim::formats::regs;
using sc_core::sc_time;

constexpr const hblsim::ChipFacts& kChip = hblsim::kGaudi2;
constexpr unsigned kPort = 0;
constexpr unsigned kFifo = 0;
constexpr unsigned kCq = 2;
constexpr std::uint32_t kQpn = 1;
constexpr std::uint32_t kEntries = 16;
constexpr std::uint32_t kMessageBytes = 100'000;

// Each node's memory, by bus address.
constexpr std::uint64_t kSendRing = 0x1000;
constexpr std::uint64_t kReceiveRing = 0x2000;
constexpr std::uint64_t kCqRing = 0x3000;
constexpr std::uint64_t kCqIndex = 0x4000;
constexpr std::uint64_t kFifoIndex = 0x4040;
constexpr std::uint64_t kSource = 0x1'0000;
constexpr std::uint64_t kDestination = 0x8'0000;
constexpr std::uint64_t kMemoryBytes = 1 << 20;

class Memory : public sc_core::sc_module {
 public:
  explicit Memory(const sc_core::sc_module_name& name) : sc_module(name) {
    socket.register_b_transport(this, &Memory::transport);
  }

  std::span<std::uint8_t> at(std::uint64_t address, std::size_t count) {
    return std::span(bytes_).subspan(address, count);
  }

  tlm_utils::simple_target_socket<Memory> socket{"socket"};

 private:
  // It must not wait, but may annotate a delay.
  void transport(tlm::tlm_generic_payload& access, sc_time& delay) {
    const std::span data(access.get_data_ptr(), access.get_data_length());
    if (access.get_address() > kMemoryBytes || data.size() > kMemoryBytes - access.get_address()) {
      return access.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
    }
    const std::span cells = at(access.get_address(), data.size());
    std::ranges::copy(access.is_read() ? cells : data, (access.is_read() ? data : cells).begin());
    delay += sc_time(80, sc_core::SC_NS);
    access.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  std::vector<std::uint8_t> bytes_ = std::vector<std::uint8_t>(kMemoryBytes);
};

// The least of a driver. Under the kernel's ASID nothing is translated, so it needs no page tables.
class Cpu : public sc_core::sc_module {
 public:
  Cpu(const sc_core::sc_module_name& name, Memory& memory) : sc_module(name), memory_(memory) {}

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
    std::ranges::copy(entries.send, memory_.at(kSendRing, entries.send.size()).begin());
    std::ranges::copy(entries.receive, memory_.at(kReceiveRing, entries.receive.size()).begin());
    store(regs::fifo_slot(kFifo), formats::place(formats::doorbell::kPi, 1) |
                                      formats::place(formats::doorbell::kQpn, kQpn));
  }

  void await_cqe() {
    while (!formats::get<bool>(memory_.at(kCqRing, formats::cqe::kBytes), formats::cqe::kValid)) {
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
    sc_time delay;
    socket->b_transport(access, delay);
    if (access.is_response_error()) SC_REPORT_ERROR(name(), access.get_response_string().c_str());
  }

  Memory& memory_;
};

// What the cards share. It must outlive them.
struct Surroundings {
  hblsim::CardParams params{kChip};
  hblsim::Log log;
  hblsim::Probes probes;
};

struct Node : sc_core::sc_module {
  Node(const sc_core::sc_module_name& name, unsigned index, Surroundings& shared)
      : sc_module(name), card("card", index, shared.params, shared.log, shared.probes) {
    cpu.socket.bind(card.registers);
    card.dma.bind(memory.socket);
  }

  Memory memory{"memory"};
  Cpu cpu{"cpu", memory};
  hblsim::Card card;
};

class Platform : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Platform);
  explicit Platform(const sc_core::sc_module_name& name) : sc_module(name) {
    cable_.a.attach(a_.card.connect(kPort, cable_.a));
    cable_.b.attach(b_.card.connect(kPort, cable_.b));
    SC_THREAD(run);
  }

  bool verified = false;

 private:
  void run() {
    a_.cpu.set_up();
    b_.cpu.set_up();
    const std::span message = a_.memory.at(kSource, kMessageBytes);
    std::ranges::generate(message, std::independent_bits_engine<std::mt19937, 8, std::uint8_t>());

    a_.cpu.post({.local = kSource, .remote = kDestination, .size = kMessageBytes});
    a_.cpu.await_cqe();

    verified = std::ranges::equal(message, b_.memory.at(kDestination, kMessageBytes));
    std::cout << kMessageBytes << " bytes " << (verified ? "verified" : "DIFFER") << ", in "
              << a_.card.counters(kPort).data_packets << " packets, after "
              << sc_core::sc_time_stamp() << "\n";
  }

  Surroundings shared_;
  hblsim::Link cable_{std::chrono::nanoseconds(10)};
  Node a_{"a", 0, shared_};
  Node b_{"b", 1, shared_};
};

}  // namespace

int sc_main(int /*argc*/, char** /*argv*/) {
  Platform platform("platform");
  sc_core::sc_start(1, sc_core::SC_MS);
  return platform.verified ? 0 : 1;
}
