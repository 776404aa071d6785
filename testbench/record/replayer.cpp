#include "testbench/record/replayer.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "sim/fabric/cluster.h"

namespace hblsim::record {
namespace {

// How far to each side of the present a read is looked for.
constexpr Time kReach = std::chrono::microseconds(100);
// How long a write that never comes is waited for: three of the default retransmission timeouts.
constexpr Time kPatience = std::chrono::milliseconds(100);

}  // namespace

Replayer::Replayer(Reader& reader, Cluster& cluster, const ChipFacts& chip, Probes& probes)
    : reader_(reader) {
  probes.add(hash_);
  for (const Site& site : cluster.sites()) {
    bench::Host& host =
        *sockets_.emplace_back(Socket{std::make_unique<bench::Host>(cluster.card(site.card), chip)})
             .host;
    host.on_interrupt = [this](unsigned) { advance(); };
    host.on_dma = [this, card = site.card](bool write, std::uint64_t address,
                                           std::span<std::uint8_t> data) {
      if (!write) return serve_read(card, address, data);
      sockets_[card].memory.write(address, data);
      advance();
      count_write(card, address, crc(data), -1);
      if (patience_ends_ != kNever) event_.schedule_by(now());
    };
  }
}

Replayed Replayer::run(Time deadline) {
  event_.schedule_by(now());
  simulate(Time{0});
  if (!result_.ended) simulate_until_idle(deadline);
  return result_;
}

Time Replayer::position() const {
  const Time clock = now() - result_.delay;
  return next_ < window_.size() ? std::min(clock, window_[next_].at()) : clock;
}

void Replayer::slide_window() {
  while (next_ == window_.size() || window_.back().at() <= position() + kReach) {
    std::optional<Record> record = reader_.next();
    if (!record) break;
    window_.push_back(std::move(*record));
  }
  while (next_ > 0 && window_.front().at() < position() - kReach) {
    const Record& old = window_.front();
    if (old.kind == Kind::kDmaRead) sockets_[old.card].memory.write(old.address, old.data);
    window_.pop_front();
    --next_;
    if (next_read_ > 0) --next_read_;
  }
}

void Replayer::wake() {
  // If no event of the model's fired since the last call at this time, none is left to wait for.
  const std::pair present{now(), ModelEvents::fired_now()};
  all_have_fired_ = std::exchange(last_wake_, present) == present;
  advance();
  all_have_fired_ = false;
}

void Replayer::advance() {
  if (result_.ended || std::exchange(advancing_, true)) return;
  while (!result_.ended) {
    slide_window();
    const Record& record = window_[next_];
    const bool by_host = record.kind == Kind::kRegisterWrite || record.kind == Kind::kEnd;
    if (record.at() + result_.delay > now() || (by_host && !is_due(record))) {
      event_.schedule_by(std::max(record.at() + result_.delay, now()));
      break;
    }
    if (by_host && !may_act(record)) break;
    if (by_host) act(record);
    if (record.kind == Kind::kDmaWrite)
      count_write(record.card, record.address, record.data_crc, 1);
    ++next_;
  }
  advancing_ = false;
}

// Within one picosecond, an action has its place among the model's events.
bool Replayer::is_due(const Record& action) const {
  if (ModelEvents::inside() && action.nested == 0) return false;
  return action.at() < now() || action.fired <= ModelEvents::fired_now() || all_have_fired_;
}

bool Replayer::may_act(const Record& action) {
  if (owed_ != 0 && patience_ends_ == kNever) patience_ends_ = now() + kPatience;
  if (owed_ != 0 && now() < patience_ends_) {
    event_.schedule_by(patience_ends_);
    return false;
  }
  if (std::exchange(owed_, 0) != 0) balances_.clear();
  if (std::exchange(patience_ends_, kNever) != kNever) event_.cancel();
  result_.delay = now() - action.at();
  return true;
}

void Replayer::act(const Record& action) {
  if (action.kind == Kind::kEnd) {
    result_ = {
        true, {action.data.begin(), action.data.end()}, hash_.text(), digest_ == 0, result_.delay};
    return pause_simulation();
  }
  try {
    sockets_[action.card].host->write_registers(action.address, action.data, Time{action.delay_ps});
  } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch)
    // The card refused it the first time, too.
  }
}

void Replayer::count_write(unsigned card, std::uint64_t address, std::uint32_t data_crc, int sign) {
  constexpr std::uint64_t kOdd = 0x9E37'79B9'7F4A'7C15;
  const std::uint64_t place = (address + card * kOdd) * kOdd;
  digest_ += sign * ((place ^ place >> 32) | 1) * (std::uint64_t{data_crc} + 1);

  const auto balance = balances_.try_emplace({card, address}).first;
  if (balance->second > 0) --owed_;
  balance->second += sign;
  if (balance->second > 0) ++owed_;
  if (balance->second == 0) balances_.erase(balance);
}

void Replayer::serve_read(unsigned card, std::uint64_t address, std::span<std::uint8_t> into) {
  const Time present = position();
  while (next_read_ < window_.size() && window_[next_read_].at() < present) ++next_read_;
  const auto overlaps = [&](const Record& read) {
    return read.kind == Kind::kDmaRead && read.card == card &&
           read.address < address + into.size() && address < read.address + read.data.size();
  };
  for (std::size_t i = next_read_; i < window_.size() && window_[i].at() == present; ++i) {
    const Record& read = window_[i];
    if (!overlaps(read) || read.address != address || read.data.size() != into.size()) continue;
    std::ranges::copy(read.data, into.begin());
    return;
  }

  // The nearest read of each byte is copied last.
  std::vector<const Record*> reads;
  for (const Record& read : window_) {
    if (overlaps(read)) reads.push_back(&read);
  }
  std::ranges::stable_sort(reads, std::greater{},
                           [&](const Record* read) { return abs(read->at() - present); });
  sockets_[card].memory.read(address, into);
  for (const Record* read : reads) {
    const std::uint64_t first = std::max(address, read->address);
    const std::uint64_t last = std::min(address + into.size(), read->address + read->data.size());
    std::copy_n(&read->data[first - read->address], last - first, &into[first - address]);
  }
}

}  // namespace hblsim::record
