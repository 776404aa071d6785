#include "sim/card_adapter.h"

#include <algorithm>
#include <utility>

#include "sim/card.h"

namespace hblsim {

class CardAdapter::Sockets : public sc_core::sc_module, public tlm::tlm_analysis_if<unsigned> {
 public:
  Sockets(const sc_core::sc_module_name& name, Card& card, InterruptHandler on_interrupt)
      : sc_module(name), card_(card), on_interrupt_(std::move(on_interrupt)) {
    registers_.bind(card.registers);
    dma_.register_transport_dbg(this, &Sockets::debug);
    card.dma.bind(dma_);
    card.interrupt.bind(*this);
  }

  bool access(tlm::tlm_command command, std::uint64_t address, std::span<std::uint8_t> data,
              Time delay) {
    tlm::tlm_generic_payload payload;
    payload.set_command(command);
    payload.set_address(address);
    payload.set_data_ptr(data.data());
    payload.set_data_length(static_cast<unsigned>(data.size()));
    payload.set_streaming_width(static_cast<unsigned>(data.size()));
    sc_core::sc_time annotated = sc_core::sc_time::from_value(delay.count());
    registers_->b_transport(payload, annotated);
    return payload.is_response_ok();
  }

 private:
  void write(const unsigned& vector) override { on_interrupt_(vector); }
  unsigned debug(tlm::tlm_generic_payload& access) {
    if (!access.is_read()) return 0;
    card_.peek_memory(access.get_address(), {access.get_data_ptr(), access.get_data_length()});
    return access.get_data_length();
  }

  Card& card_;
  InterruptHandler on_interrupt_;
  tlm_utils::simple_initiator_socket<Sockets> registers_{"registers"};
  tlm_utils::simple_target_socket<Sockets> dma_{"dma"};  // only for debug transport
};

CardAdapter::CardAdapter(Card& card, DmaHandler on_dma, InterruptHandler on_interrupt)
    : sockets_(std::make_unique<Sockets>(sc_core::sc_gen_unique_name("card_adapter"), card,
                                         std::move(on_interrupt))) {
  card.serve_dma(
      [on_dma = std::move(on_dma)](const DmaAccess& access) {
        if (!on_dma(access.write, access.address, access.data) && !access.write) {
          std::ranges::fill(access.data, 0);
        }
        return DmaResult{};
      },
      DmaWrites::kPosted);
}

CardAdapter::~CardAdapter() = default;

bool CardAdapter::write(std::uint64_t address, std::span<const std::uint8_t> from, Time delay) {
  // TLM has no const payload; a target does not change what it is given to write.
  return sockets_->access(tlm::TLM_WRITE_COMMAND, address,
                          {const_cast<std::uint8_t*>(from.data()), from.size()}, delay);
}

bool CardAdapter::read(std::uint64_t address, std::span<std::uint8_t> into) {
  return sockets_->access(tlm::TLM_READ_COMMAND, address, into, Time{0});
}

}  // namespace hblsim
