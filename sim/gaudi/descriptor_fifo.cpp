#include "sim/gaudi/descriptor_fifo.h"

#include <algorithm>

#include "sim/gaudi/doorbell_fifo.h"

namespace hblsim::gaudi {

namespace patcher = formats::patcher;
using patcher::kWordBytes;

void DescriptorFifo::open(unsigned fifo, const formats::regs::Fifo& common,
                          formats::regs::PatcherFifo setup) {
  if (common.enabled == 0) return;
  setup.bytes =
      std::clamp<std::uint64_t>(setup.bytes, patcher::kShortFifoBytes, patcher::kLongFifoBytes);
  if (setup.macro_ports == 0) setup.macro_ports = 1U << port_.id.port % 2;
  fifos_.insert_or_assign(fifo, State{common, setup, ++generations_});
}

void DescriptorFifo::store(unsigned fifo, std::span<const std::uint8_t> data) {
  State& state = fifos_.at(fifo);
  for (; !data.empty() && !state.stopped; data = data.subspan(kWordBytes))
    take_word(fifo, state, data.first(kWordBytes));
}

void DescriptorFifo::take_word(unsigned fifo, State& state, std::span<const std::uint8_t> word) {
  if (state.gathered_words == 0) state.gathered = {};
  // Only a message that will be refused is longer.
  if (const std::size_t offset = state.gathered_words * kWordBytes; offset < state.gathered.size())
    std::ranges::copy(word, state.gathered.begin() + offset);

  const unsigned length = patcher::words_in(state.gathered);
  if (length == 0) {
    state.stopped = true;
    return port_.warn("patcher command",
                      "FIFO {} has command {}, which is the context mode's or undefined; hblsim "
                      "runs 0, 2, 3, 8 and 9, and drops all that follows in this FIFO",
                      fifo + 1, formats::get(state.gathered, patcher::kCommand));
  }
  if (++state.gathered_words < length) return;
  state.gathered_words = 0;
  push(fifo, state);
}

void DescriptorFifo::push(unsigned fifo, State& state) {
  const std::size_t bytes = patcher::words_in(state.gathered) * kWordBytes;
  const Probe::Raw kept = Probe::Raw(state.gathered).first(std::min(bytes, state.gathered.size()));
  port_.tell(&Probe::descriptor, fifo, kept, now());
  port_.tell(&PathProbe::posted, now());
  ++port_.counters.doorbells;
  if (state.used_bytes + bytes > state.setup.bytes)
    return report_overrun(port_, fifo, state.setup.bytes);
  state.used_bytes += bytes;
  waiting_.push({fifo, state.generation, state.gathered, now()});
  send_next(now());
}

DescriptorFifo::State* DescriptorFifo::owner_of(const Entry& entry) {
  const auto found = fifos_.find(entry.fifo);
  const bool same = found != fifos_.end() && found->second.generation == entry.generation;
  return same ? &found->second : nullptr;
}

void DescriptorFifo::send_next(Time at) {
  while (!in_patcher_ && !waiting_.empty()) {
    const Entry entry = waiting_.pop();
    const State* const state = owner_of(entry);
    if (state == nullptr) continue;
    in_patcher_ = true;
    qps_.seams.patcher.send({entry.message, static_cast<unsigned>(state->setup.macro_ports),
                             static_cast<std::uint32_t>(state->common.user_asid), entry.arrived,
                             [this, entry](Time when) {
                               consumed(entry, when);
                               in_patcher_ = false;
                               send_next(when);
                             }},
                            at);
  }
}

void DescriptorFifo::consumed(const Entry& entry, Time at) {
  State* const state = owner_of(entry);
  if (state == nullptr) return;
  const std::uint64_t half_bytes = state->setup.bytes / 2;
  const std::uint64_t halves_before = state->consumed_bytes / half_bytes;
  state->used_bytes -= patcher::words_in(entry.message) * kWordBytes;
  state->consumed_bytes += patcher::words_counted(entry.message) * kWordBytes;

  for (std::uint64_t half = halves_before; half < state->consumed_bytes / half_bytes; ++half) {
    if (state->setup.sync_objects == 0) {
      const std::uint32_t ci = qps_.rules.fifo_ci(state->consumed_bytes);
      port_.dma.post({static_cast<std::uint32_t>(state->common.ci_asid), state->common.ci_address},
                     formats::bytes_of(ci), at);
      return;
    }
    const std::uint64_t object =
        state->setup.first_sync_object + 4 * (half % state->setup.sync_objects);
    constexpr auto kAddOne = static_cast<std::uint32_t>(place(formats::sync_word::kAdd, 1) | 1);
    completions_.write_sync_object({static_cast<std::uint32_t>(object), kAddOne}, at);
  }
}

void DescriptorFifo::describe_waits(std::vector<std::string>& lines) const {
  for (const auto& [fifo, state] : fifos_) {
    if (state.stopped) {
      lines.push_back(
          fmt::format("{} FIFO {} has stopped at an unknown command", port_.name(), fifo + 1));
    } else if (state.gathered_words != 0) {
      lines.push_back(fmt::format("{} FIFO {} has {} of a message's {} words", port_.name(),
                                  fifo + 1, state.gathered_words,
                                  patcher::words_in(state.gathered)));
    }
  }
}

}  // namespace hblsim::gaudi
