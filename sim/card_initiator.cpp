#include "sim/card_initiator.h"

#include <algorithm>
#include <utility>

#include "sim/core/systemc_loop.h"

namespace hblsim {
namespace {

void describe(tlm::tlm_generic_payload& payload, const DmaAccess& access) {
  payload.set_command(access.write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND);
  payload.set_address(access.address);
  payload.set_data_ptr(access.data.data());
  payload.set_data_length(static_cast<unsigned>(access.data.size()));
  payload.set_streaming_width(static_cast<unsigned>(access.data.size()));
}

}  // namespace

DmaInitiator::DmaInitiator(tlm::tlm_initiator_socket<>& socket, Finish finish)
    : socket_(socket), finish_(std::move(finish)) {}

std::optional<DmaResult> DmaInitiator::start(const DmaAccess& access) {
  if (const tlm::tlm_dmi* region = find_dmi(access)) {
    const std::span cells(region->get_dmi_ptr() + (access.address - region->get_start_address()),
                          access.data.size());
    std::ranges::copy(access.write ? access.data : cells,
                      (access.write ? cells : access.data).begin());
    // For the whole access: targets give the same figure here as they annotate on a transaction.
    const sc_core::sc_time latency =
        access.write ? region->get_write_latency() : region->get_read_latency();
    return DmaResult{Time{latency.value()}};
  }
  // A thread would not run until the events had gone far ahead.
  if (!in_step_with_systemc()) return transport(access);

  waiting_ = access;
  if (started_) {
    started_->notify();
  } else {
    started_.emplace();
    sc_core::sc_spawn([this] { run(); }, sc_core::sc_gen_unique_name("hblsim_dma"));
  }
  return std::nullopt;
}

void DmaInitiator::run() {
  // The target may still be using it after a reset has freed the card's buffers.
  std::vector<std::uint8_t> copy;
  for (;;) {
    while (!waiting_) sc_core::wait(started_.value());
    const DmaAccess access = *waiting_;
    current_ = std::exchange(waiting_, std::nullopt);
    copy.assign(access.data.begin(), access.data.end());
    const DmaResult result = transport({access.write, access.address, copy});
    if (!std::exchange(current_, std::nullopt)) continue;
    if (!access.write) std::ranges::copy(copy, access.data.begin());
    finish_(result);
  }
}

DmaResult DmaInitiator::transport(const DmaAccess& access) {
  tlm::tlm_generic_payload payload;
  describe(payload, access);
  sc_core::sc_time delay;
  socket_->b_transport(payload, delay);
  error_ = payload.is_response_ok() ? "" : payload.get_response_string();

  if (payload.is_dmi_allowed()) {
    describe(payload, access);  // an interconnect may have changed the address
    tlm::tlm_dmi region;
    const auto is_known = [&](const tlm::tlm_dmi& known) {
      return known.get_start_address() == region.get_start_address() &&
             known.get_end_address() == region.get_end_address() &&
             known.get_granted_access() == region.get_granted_access();
    };
    if (socket_->get_direct_mem_ptr(payload, region) && std::ranges::none_of(regions_, is_known)) {
      regions_.push_back(region);
    }
  }
  return {Time{delay.value()}, error_};
}

const tlm::tlm_dmi* DmaInitiator::find_dmi(const DmaAccess& access) const {
  const auto found = std::ranges::find_if(regions_, [&](const tlm::tlm_dmi& region) {
    return (access.write ? region.is_write_allowed() : region.is_read_allowed()) &&
           access.address >= region.get_start_address() &&
           access.address <= region.get_end_address() &&
           access.data.size() - 1 <= region.get_end_address() - access.address;
  });
  return found == regions_.end() ? nullptr : &*found;
}

void DmaInitiator::invalidate(std::uint64_t first, std::uint64_t last) {
  std::erase_if(regions_, [&](const tlm::tlm_dmi& region) {
    return region.get_start_address() <= last && region.get_end_address() >= first;
  });
}

void DmaInitiator::peek(std::uint64_t address, std::span<std::uint8_t> into) {
  std::ranges::fill(into, 0);
  // A target may serve less than it is asked for.
  for (std::size_t done = 0; done < into.size();) {
    tlm::tlm_generic_payload payload;
    describe(payload, {false, address + done, into.subspan(done)});
    const unsigned served = socket_->transport_dbg(payload);
    if (served == 0) {
      describe(payload, {false, address + done, into.subspan(done)});
      sc_core::sc_time delay;
      socket_->b_transport(payload, delay);
      if (!payload.is_response_ok()) std::ranges::fill(into.subspan(done), 0);
      return;
    }
    done += served;
  }
}

}  // namespace hblsim
