#include "rtl_model/port/axi_lite.h"

#include <fmt/core.h>

#include <utility>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

void expect_okay(const Signal& response, std::uint64_t address) {
  if (response.get() == 0) return;
  throw Difference{response.name, fmt::format("0 (OKAY), for address {:#x}", address),
                   std::to_string(response.get())};
}

}  // namespace

AxiLiteMaster::AxiLiteMaster(Instance& rtl, const Stall& stall)
    : awaddr_(rtl, "s_axil_awaddr", Signal::kInput),
      wdata_(rtl, "s_axil_wdata", Signal::kInput),
      wstrb_(rtl, "s_axil_wstrb", Signal::kInput),
      bresp_(rtl, "s_axil_bresp", Signal::kOutput, 2),
      araddr_(rtl, "s_axil_araddr", Signal::kInput),
      rdata_(rtl, "s_axil_rdata", Signal::kOutput),
      rresp_(rtl, "s_axil_rresp", Signal::kOutput, 2),
      aw_(rtl, "s_axil_aw", stall),
      w_(rtl, "s_axil_w", stall),
      ar_(rtl, "s_axil_ar", stall),
      b_(rtl, "s_axil_b", stall, {&bresp_}),
      r_(rtl, "s_axil_r", stall, {&rdata_, &rresp_}) {
  wstrb_.require_mask_of(wdata_);
}

void AxiLiteMaster::write(std::uint64_t address, std::uint64_t data) {
  write_addresses_.push(std::uint64_t{address});
  unanswered_.push(std::uint64_t{address});
  words_.push(std::uint64_t{data});
}

void AxiLiteMaster::read(std::uint64_t address, Take take) {
  read_addresses_.push(std::uint64_t{address});
  reads_.push({address, std::move(take)});
}

void AxiLiteMaster::drive() {
  const auto put = [](const Signal& signal, std::uint64_t value) {
    if (value > signal.all_ones()) {
      throw Difference{signal.name, fmt::format("room for the adapter's {:#x}", value),
                       fmt::format("{} bits", signal.width)};
    }
    signal.set(value);
  };
  if (aw_.offer(!write_addresses_.empty())) put(awaddr_, write_addresses_.front());
  if (ar_.offer(!read_addresses_.empty())) put(araddr_, read_addresses_.front());
  if (w_.offer(!words_.empty())) {
    put(wdata_, words_.front());
    wstrb_.set(wstrb_.all_ones());
  }
  b_.set_ready(true);
  r_.set_ready(true);
}

bool AxiLiteMaster::sample() {
  if (b_.valid() && unanswered_.size() == std::max(write_addresses_.size(), words_.size()))
    throw Difference{"s_axil_bvalid", "0, until a write's address and data are taken", "1"};
  if (r_.valid() && reads_.size() == read_addresses_.size())
    throw Difference{"s_axil_rvalid", "0, until a read's address is taken", "1"};

  bool moved = false;
  const auto moves = [&](auto& channel) { return channel.transfers() && (moved = true); };
  if (moves(aw_)) write_addresses_.pop();
  if (moves(w_)) words_.pop();
  if (moves(ar_)) read_addresses_.pop();
  if (moves(b_)) {
    expect_okay(bresp_, unanswered_.pop());
    ++writes_answered_;
  }
  if (moves(r_)) {
    const Read read = reads_.pop();
    expect_okay(rresp_, read.address);
    read.take(rdata_.get());
  }
  return moved;
}

Time AxiLiteMaster::next() const {
  const bool moves = b_.valid() || r_.valid() || (!write_addresses_.empty() && !aw_.refused()) ||
                     (!words_.empty() && !w_.refused()) ||
                     (!read_addresses_.empty() && !ar_.refused());
  return moves ? now() : kNever;
}

}  // namespace hblsim::rtl
