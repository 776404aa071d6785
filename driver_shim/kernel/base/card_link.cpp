#include "driver_shim/kernel/base/card_link.h"

#include <algorithm>
#include <string>

#include "sim/card.h"

namespace hblsim::kernel {

class CardLink::Sockets : public sc_core::sc_module, public tlm::tlm_analysis_if<unsigned> {
 public:
  Sockets(const sc_core::sc_module_name& name, CardLink& link, Card& card, HostMemory& memory)
      : sc_module(name), link_(link), memory_(memory) {
    registers_.bind(card.registers);
    card.dma.bind(dma_);
    dma_.register_b_transport(this, &Sockets::serve_dma);
    card.interrupt.bind(*this);
  }

  void access(tlm::tlm_command command, std::uint64_t address, std::span<std::uint8_t> data,
              Time delay) {
    tlm::tlm_generic_payload payload;
    payload.set_command(command);
    payload.set_address(address);
    payload.set_data_ptr(data.data());
    payload.set_data_length(static_cast<unsigned>(data.size()));
    payload.set_streaming_width(static_cast<unsigned>(data.size()));
    sc_core::sc_time annotated = sc_core::sc_time::from_value(delay.count());
    registers_->b_transport(payload, annotated);
  }

 private:
  void write(const unsigned& vector) override { link_.on_interrupt(vector); }

  void serve_dma(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
    const std::uint64_t address = payload.get_address();
    if (link_.watched.contains(address)) {
      link_.on_watched_dma(payload.is_write(), address - link_.watched.base);
    }
    const bool found = memory_.transfer(payload.is_write(), address,
                                        {payload.get_data_ptr(), payload.get_data_length()});
    payload.set_response_status(found ? tlm::TLM_OK_RESPONSE : tlm::TLM_ADDRESS_ERROR_RESPONSE);
  }

  CardLink& link_;
  HostMemory& memory_;
  tlm_utils::simple_initiator_socket<Sockets> registers_{"registers"};
  tlm_utils::simple_target_socket<Sockets> dma_{"dma"};
};

CardLink::CardLink(unsigned index, Card& card, HostMemory& memory)
    : sockets_(std::make_unique<Sockets>(("slot" + std::to_string(index)).c_str(), *this, card,
                                         memory)) {}

CardLink::~CardLink() = default;

void CardLink::store(std::uint64_t address, std::span<const std::uint8_t> from, Time delay) {
  if (!plugged_) return;
  // TLM has no const payload; a target does not change what it is given to write.
  sockets_->access(tlm::TLM_WRITE_COMMAND, address,
                   {const_cast<std::uint8_t*>(from.data()), from.size()}, delay);
}

void CardLink::load(std::uint64_t address, std::span<std::uint8_t> into) {
  std::ranges::fill(into, 0);
  if (plugged_) sockets_->access(tlm::TLM_READ_COMMAND, address, into, Time{0});
}

}  // namespace hblsim::kernel
