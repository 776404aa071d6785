#include "sim/card.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "sim/card_parts.h"

namespace hblsim {

Card::Card(const sc_core::sc_module_name& name, unsigned index, const CardParams& params, Log& log,
           Probes& probes)
    : sc_module(name) {
  if (sc_core::sc_get_time_resolution().to_string() != "1 ps") {
    throw std::invalid_argument("a card needs SystemC's default time resolution of 1 ps, not " +
                                sc_core::sc_get_time_resolution().to_string());
  }
  const auto host = [this, index, &probes](bool write, std::uint64_t address,
                                           std::span<std::uint8_t> data) {
    const Time added = access_host(write, address, data);
    probes.tell(&Probe::dma, index, write, address, Probe::Raw(data), now());
    return added;
  };
  parts_ = std::make_unique<CardParts>(index, params, log, probes, host,
                                       [this](unsigned vector) { interrupt.write(vector); });
  registers.register_b_transport(this, &Card::access_registers);
}

Card::~Card() = default;

void Card::access_registers(tlm::tlm_generic_payload& access, sc_core::sc_time& delay) {
  if (access.get_byte_enable_ptr() != nullptr) {
    return access.set_response_status(tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
  }
  const std::span data(access.get_data_ptr(), access.get_data_length());
  bool done = true;
  if (access.is_read()) done = parts_->read(access.get_address(), data);
  if (access.is_write())
    done = parts_->write(access.get_address(), data, now() + Time{delay.value()});
  access.set_response_status(done ? tlm::TLM_OK_RESPONSE : tlm::TLM_ADDRESS_ERROR_RESPONSE);
}

Time Card::access_host(bool write, std::uint64_t address, std::span<std::uint8_t> data) {
  dma_access_.set_command(write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND);
  dma_access_.set_address(address);
  dma_access_.set_data_ptr(data.data());
  dma_access_.set_data_length(static_cast<unsigned>(data.size()));
  dma_access_.set_streaming_width(static_cast<unsigned>(data.size()));
  dma_access_.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
  sc_core::sc_time delay;
  dma->b_transport(dma_access_, delay);
  if (!write && !dma_access_.is_response_ok()) std::ranges::fill(data, 0);
  return Time{delay.value()};
}

FrameSink& Card::input(unsigned port) { return parts_->port(port).mac; }

FrameSink& Card::connect(unsigned port, FrameSink& cable) {
  parts_->port(port).mac.plug(cable);
  return input(port);
}

void Card::set_link(unsigned port, bool up) { parts_->port(port).mac.set_link(up); }

const formats::regs::PortCounters& Card::counters(unsigned port) const {
  return parts_->port(port).services.counters;
}

std::vector<std::string> Card::waiting_qps() const { return parts_->waiting_qps(); }

void Card::peek_registers(std::uint64_t address, std::span<std::uint8_t> into) {
  parts_->read(address, into);
}

void Card::peek_memory(std::uint64_t bus_address, std::span<std::uint8_t> into) {
  Hbm& hbm = core(0).services.card.bus.hbm();
  if (hbm.contains(bus_address)) return hbm.bytes().read(bus_address, into);
  access_host(false, bus_address, into);
}

nic::Port& Card::core(unsigned port) { return parts_->port(port); }

void Card::stall(unsigned port, std::string_view engine, std::function<Time()> hold) {
  // An engine may have several seams, and `hold` may be counting.
  const auto shared = [one = std::make_shared<nic::Port::Hold>(std::move(hold))] {
    return (*one)();
  };
  if (!core(port).stall(engine, shared)) {
    throw std::invalid_argument(fmt::format("no engine is named '{}'", engine));
  }
}

void Card::fail_translations(unsigned port, std::function<bool()> fails) {
  core(port).services.dma.fail_translations(std::move(fails));
}

}  // namespace hblsim
