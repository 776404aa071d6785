#include "rtl_model/port/axi_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

constexpr std::uint64_t kIncrementing = 1;
constexpr std::uint64_t kBoundaryBytes = 4096;

}  // namespace

AxiMemory::AddressChannel::AddressChannel(Instance& rtl, const std::string& prefix,
                                          const Stall& stall)
    : id(rtl, prefix + "id", Signal::kOptionalOutput),
      address(rtl, prefix + "addr", Signal::kOutput),
      length(rtl, prefix + "len", Signal::kOutput, 8),
      size(rtl, prefix + "size", Signal::kOutput, 3),
      type(rtl, prefix + "burst", Signal::kOutput, 2),
      channel(rtl, prefix, stall, {&id, &address, &length, &size, &type}) {}

AxiMemory::Burst AxiMemory::AddressChannel::take(std::size_t bus_bytes) const {
  Burst burst{id.get(), address.get(), std::size_t{1} << size.get(),
              static_cast<unsigned>(length.get()) + 1};
  if (type.get() != kIncrementing)
    throw Difference{type.name, "1 (INCR)", std::to_string(type.get())};
  if (burst.beat_bytes > bus_bytes) {
    throw Difference{size.name, fmt::format("beats of at most the bus's {} bytes", bus_bytes),
                     fmt::format("{} bytes", burst.beat_bytes)};
  }
  burst.data.resize(burst.start_of(burst.beats));
  if (burst.address % kBoundaryBytes + burst.data.size() > kBoundaryBytes) {
    throw Difference{length.name, "a burst that stays within 4 KiB",
                     fmt::format("{} bytes from {:#x}", burst.data.size(), burst.address)};
  }
  return burst;
}

AxiMemory::AxiMemory(Instance& rtl, const Stall& stall, Target target)
    : target_(std::move(target)),
      aw_(rtl, "m_axi_aw", stall),
      ar_(rtl, "m_axi_ar", stall),
      wdata_(rtl, "m_axi_wdata", Signal::kOutput, kMaxDataBits),
      wstrb_(rtl, "m_axi_wstrb", Signal::kOutput, kMaxDataBits / 8),
      wlast_(rtl, "m_axi_wlast", Signal::kOutput, 1),
      bid_(rtl, "m_axi_bid", aw_.id ? Signal::kInput : Signal::kOptionalInput),
      bresp_(rtl, "m_axi_bresp", Signal::kOptionalInput, 2),
      rid_(rtl, "m_axi_rid", ar_.id ? Signal::kInput : Signal::kOptionalInput),
      rdata_(rtl, "m_axi_rdata", Signal::kInput, kMaxDataBits),
      rresp_(rtl, "m_axi_rresp", Signal::kOptionalInput, 2),
      rlast_(rtl, "m_axi_rlast", Signal::kOptionalInput, 1),
      w_(rtl, "m_axi_w", stall, {&wdata_, &wstrb_, &wlast_}),
      b_(rtl, "m_axi_b", stall),
      r_(rtl, "m_axi_r", stall) {
  wstrb_.require_mask_of(wdata_);
  rdata_.require_data();
}

// Of those that may go now, the one with the fewest beats left.
AxiMemory::Burst* AxiMemory::pick(ById& bursts) {
  const auto left = [](const Burst& burst) { return burst.beats - burst.beats_done; };
  Burst* best = nullptr;
  for (auto& [id, queue] : bursts) {
    Burst& first = queue.front();
    if (first.ready <= now() && (best == nullptr || left(first) < left(*best))) best = &first;
  }
  return best;
}

void AxiMemory::drive() {
  aw_.channel.set_ready(true);
  ar_.channel.set_ready(true);
  w_.set_ready(true);
  if (Burst* const answer = pick(answers_); b_.offer(answer != nullptr)) {
    answering_ = answer;
    bid_.set(answer->id);
  }
  if (Burst* const read = pick(reads_); r_.offer(read != nullptr)) {
    reading_ = read;
    const std::size_t start = read->start_of(read->beats_done);
    std::memcpy(&rdata_.bytes[(read->address + start) % rdata_.bytes.size()], &read->data[start],
                read->start_of(read->beats_done + 1) - start);
    rid_.set(read->id);
    rlast_.set(read->beats_done + 1 == read->beats ? 1 : 0);
  }
}

bool AxiMemory::sample() {
  bool moved = false;
  const auto moves = [&](auto& channel) { return channel.transfers() && (moved = true); };
  const auto finish = [](ById& bursts, std::uint64_t id) {
    bursts[id].pop_front();
    if (bursts[id].empty()) bursts.erase(id);
  };
  if (moves(b_)) finish(answers_, answering_->id);
  if (moves(r_) && ++reading_->beats_done == reading_->beats) finish(reads_, reading_->id);
  if (moves(ar_.channel)) {
    Burst taken = ar_.take(rdata_.bytes.size());
    Burst& read = reads_[taken.id].emplace_back(std::move(taken));
    target_.read(read.address, read.data, [&read](Time arrival) { read.ready = arrival; });
  }
  if (moves(aw_.channel)) writes_.push_back(aw_.take(wdata_.bytes.size()));
  if (moves(w_)) {
    Beat& beat = beats_.emplace_back(Beat{.last = wlast_.get() != 0, .at = now()});
    std::memcpy(beat.data.data(), wdata_.bytes.data(), wdata_.bytes.size());
    std::memcpy(beat.strobes.data(), wstrb_.bytes.data(), wstrb_.bytes.size());
  }
  while (!writes_.empty() && writes_.front().beats_done < beats_.size()) {
    Burst& write = writes_.front();
    const bool last = ++write.beats_done == write.beats;
    if (beats_[write.beats_done - 1].last != last) {
      throw Difference{wlast_.name,
                       fmt::format("{:d}, on beat {} of {}", last, write.beats_done, write.beats),
                       fmt::format("{:d}", !last)};
    }
    if (!last) continue;
    finish_write(std::move(write));
    writes_.pop_front();
  }
  return moved;
}

// Each run of bytes whose strobes are set is one write.
void AxiMemory::finish_write(Burst burst) {
  const std::size_t bus_bytes = wdata_.bytes.size();
  const Time began = beats_.front().at;
  burst.ready = now();
  std::size_t run_start = 0;
  const auto end_run = [&](std::size_t end) {
    const auto run = std::span(burst.data).subspan(run_start, end - run_start);
    if (!run.empty())
      burst.ready = std::max(burst.ready, target_.write(burst.address + run_start, run, began));
    run_start = end + 1;
  };
  for (unsigned number = 0; number < burst.beats; ++number, beats_.pop_front()) {
    const Beat& beat = beats_.front();
    const std::size_t start = burst.start_of(number);
    const std::size_t bytes = burst.start_of(number + 1) - start;
    const std::size_t first_lane = (burst.address + start) % bus_bytes;
    std::memcpy(&burst.data[start], &beat.data.at(first_lane), bytes);
    if (8 * static_cast<std::size_t>(std::ranges::count(beat.strobes, 0xFF)) == bus_bytes &&
        bytes == bus_bytes)
      continue;
    for (std::size_t lane = 0; lane < bus_bytes; ++lane) {
      const bool strobe = (beat.strobes.at(lane / 8) >> lane % 8 & 1) != 0;
      const bool addressed = lane - first_lane < bytes;
      if (addressed && !strobe) end_run(start + lane - first_lane);
      if (addressed || !strobe) continue;
      throw Difference{wstrb_.name,
                       fmt::format("only lanes {} to {}, for address {:#x}", first_lane,
                                   first_lane + bytes - 1, burst.address + start),
                       fmt::format("lane {} too", lane)};
    }
  }
  end_run(burst.data.size());
  Burst& answer = answers_[burst.id].emplace_back(Burst{.id = burst.id, .beats = 1});
  target_.complete(burst.address, burst.ready, [&answer](Time at) { answer.ready = at; });
}

Time AxiMemory::next() const {
  if (aw_.channel.valid() || ar_.channel.valid() || w_.valid()) return now();
  Time soonest = kNever;
  const auto consider = [&](const ById& bursts, const ToDesign& channel) {
    if (channel.refused()) return;
    for (const auto& [id, queue] : bursts) soonest = std::min(soonest, queue.front().ready);
  };
  consider(answers_, b_);
  consider(reads_, r_);
  return soonest;
}

}  // namespace hblsim::rtl
