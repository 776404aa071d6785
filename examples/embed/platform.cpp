// A SystemC platform of two nodes, each a CPU, a memory and an hblsim card. One CPU writes into the
// other's memory, over a cable. The cards are reached through their sockets alone.
// Its arguments name the blocks to run as RTL, as those of --rtl do.
#include <algorithm>
#include <iostream>
#include <random>

#include "cpu.h"
#include "rtl_model/harness.h"
#include "sim/card.h"
#include "sim/fabric/link.h"

namespace {

using namespace example;
using sc_core::sc_time;

constexpr std::uint32_t kMessageBytes = 100'000;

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
  // It may wait, as here, or add its time to `delay`.
  void transport(tlm::tlm_generic_payload& access, sc_time& delay) {
    const std::span data(access.get_data_ptr(), access.get_data_length());
    if (access.get_address() > kMemoryBytes || data.size() > kMemoryBytes - access.get_address()) {
      return access.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
    }
    wait(delay + sc_time(80, sc_core::SC_NS));
    delay = sc_core::SC_ZERO_TIME;
    const std::span cells = at(access.get_address(), data.size());
    std::ranges::copy(access.is_read() ? cells : data, (access.is_read() ? data : cells).begin());
    access.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  std::vector<std::uint8_t> bytes_ = std::vector<std::uint8_t>(kMemoryBytes);
};

// What the cards share. It must outlive them.
struct Surroundings {
  hblsim::CardParams params{kChip};
  hblsim::Log log{hblsim::report_to_systemc};
  hblsim::Probes probes;
};

struct Node : sc_core::sc_module {
  Node(const sc_core::sc_module_name& name, unsigned index, Surroundings& shared)
      : sc_module(name), card("card", index, shared.params, shared.log, shared.probes) {
    cpu.socket.bind(card.registers);
    card.dma.bind(memory.socket);
  }

  Memory memory{"memory"};
  Cpu cpu{"cpu", memory.at(0, kMemoryBytes)};
  hblsim::Card card;
};

class Platform : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Platform);
  Platform(const sc_core::sc_module_name& name, const std::vector<std::string>& rtl_blocks)
      : sc_module(name), rtl_(rtl_blocks, shared_.params, shared_.log) {
    rtl_.install(a_.card);
    rtl_.install(b_.card);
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
              << sc_core::sc_time_stamp() << " and " << rtl_.cycles() << " cycles of RTL\n";
  }

  Surroundings shared_;
  hblsim::Link cable_{std::chrono::nanoseconds(10)};
  Node a_{"a", 0, shared_};
  Node b_{"b", 1, shared_};
  hblsim::rtl::Harness rtl_;
};

}  // namespace

int sc_main(int argc, char** argv) {
  Platform platform("platform", {argv + 1, argv + argc});
  sc_core::sc_start(1, sc_core::SC_MS);
  return platform.verified ? 0 : 1;
}
