#include "testbench/driver/host.h"

#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "sim/card.h"

namespace hblsim::bench {
namespace {

std::uint64_t take(std::uint64_t& taken, std::uint64_t bytes, std::uint64_t alignment) {
  const std::uint64_t start = (taken + alignment - 1) / alignment * alignment;
  taken = start + bytes;
  return start;
}

}  // namespace

class Host::Sockets : public sc_core::sc_module, public tlm::tlm_analysis_if<unsigned> {
 public:
  Sockets(const sc_core::sc_module_name& name, Host& host, Card& card)
      : sc_module(name), host_(host) {
    registers_.bind(card.registers);
    card.dma.bind(dma_);
    card.interrupt.bind(*this);
    dma_.register_b_transport(this, &Sockets::serve_dma);
  }

  void access(tlm::tlm_command command, std::uint64_t address, std::span<const std::uint8_t> data,
              Time after) {
    tlm::tlm_generic_payload payload;
    payload.set_command(command);
    payload.set_address(address);
    payload.set_data_ptr(const_cast<std::uint8_t*>(data.data()));
    payload.set_data_length(static_cast<unsigned>(data.size()));
    auto delay = sc_core::sc_time::from_value(after.count());
    registers_->b_transport(payload, delay);
    if (payload.is_response_ok()) return;
    throw std::invalid_argument(
        fmt::format("the card refuses an access of {} bytes at {:#x}", data.size(), address));
  }

  void write(const unsigned& vector) override {
    if (host_.on_interrupt) host_.on_interrupt(vector);
  }

  SparseMemory ram;
  std::unordered_map<std::uint64_t, std::function<void()>> watches;

 private:
  void serve_dma(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
    const std::span data(payload.get_data_ptr(), payload.get_data_length());
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
    if (host_.on_dma) return host_.on_dma(payload.is_write(), payload.get_address(), data);
    if (payload.is_read()) return ram.read(payload.get_address(), data);
    ram.write(payload.get_address(), data);
    if (const auto found = watches.find(payload.get_address()); found != watches.end())
      found->second();
  }

  Host& host_;
  tlm_utils::simple_initiator_socket<Sockets> registers_{"registers"};
  tlm_utils::simple_target_socket<Sockets> dma_{"dma"};
};

Host::Host(Card& card, const ChipFacts& chip)
    : chip_(chip),
      sockets_(std::make_unique<Sockets>(sc_core::sc_gen_unique_name("bench_host"), *this, card)) {}

Host::~Host() = default;

void Host::write_registers(std::uint64_t address, std::span<const std::uint8_t> from, Time delay) {
  sockets_->access(tlm::TLM_WRITE_COMMAND, address, from, delay);
}

void Host::read_registers(std::uint64_t address, std::span<std::uint8_t> into) {
  sockets_->access(tlm::TLM_READ_COMMAND, address, into, {});
}

void Host::poke(std::uint64_t bus_address, std::span<const std::uint8_t> from) {
  if (!chip_.hbm.contains(bus_address)) return sockets_->ram.write(bus_address, from);
  write_registers(formats::regs::kHbmWindow + bus_address - chip_.hbm.base, from);
}

void Host::peek(std::uint64_t bus_address, std::span<std::uint8_t> into) {
  if (!chip_.hbm.contains(bus_address)) return sockets_->ram.read(bus_address, into);
  read_registers(formats::regs::kHbmWindow + bus_address - chip_.hbm.base, into);
}

std::uint64_t Host::take_ram(std::uint64_t bytes, std::uint64_t alignment) {
  return take(ram_taken_, bytes, alignment);
}

std::uint64_t Host::take_hbm(std::uint64_t bytes, std::uint64_t alignment) {
  const std::uint64_t offset = take(hbm_taken_, bytes, alignment);
  if (hbm_taken_ > chip_.hbm.bytes) throw std::invalid_argument("the card's HBM is used up");
  return chip_.hbm.base + offset;
}

void Host::use_64k_pages() {
  tables_ = &formats::kHostTables64K;
  write(formats::regs::kMmuSetup, {tables_->page_bytes(tables_->hops - 1)});
}

void Host::watch(std::uint64_t bus_address, std::function<void()> changed) {
  sockets_->watches[bus_address] = std::move(changed);
}

}  // namespace hblsim::bench
