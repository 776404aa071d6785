#include "waves/waves.h"

#include <algorithm>

#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "waves/model_signals.h"
#include "waves/rtl_signals.h"
#include "waves/wave_file.h"

namespace hblsim::rtl {
namespace {

// So that the first doorbell shows as an edge.
constexpr Time kLeadIn = std::chrono::nanoseconds(200);
// Enough for what the last completion sets off, and nothing beside the driver's drain.
constexpr Time kAfterActivity = std::chrono::microseconds(1);

template <class T>
bool admits(const std::vector<T>& wanted, const T& one) {
  return wanted.empty() || std::ranges::find(wanted, one) != wanted.end();
}

}  // namespace

void WaveFilter::parse_window(std::string_view text) {
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos) {
    throw std::invalid_argument(
        fmt::format("'{}' is not FROM..TO, such as 2ms..2.01ms, 2ms.. or ..5us", text));
  }
  const std::string_view from = trim(text.substr(0, dots));
  const std::string_view to = trim(text.substr(dots + 2));
  window = {from.empty() ? Time{0} : parse_duration(from),
            to.empty() ? kNever : parse_duration(to)};
  if (window->to <= window->from) {
    throw std::invalid_argument(fmt::format("'{}' does not end after it starts", text));
  }
}

void WaveFilter::parse_blocks(std::string_view text) {
  for (const std::string_view name : split(text, ',')) {
    blocks.push_back(kBlocks[choose("block", name, {kBlocks.begin(), kBlocks.end()})]);
  }
}

Waves::Waves(const std::filesystem::path& path, WaveFilter filter, const CardParams& params,
             Probes& probes)
    : filter_(std::move(filter)),
      window_(filter_.window.value_or(WaveFilter::Window{kNever, kNever})),
      period_(params.cycles(1)),
      file_(std::make_unique<WaveFile>(path)),
      model_(std::make_unique<ModelSignals>(*this, params)) {
  probes.add(*model_);
}

Waves::~Waves() = default;

void Waves::watch(Card& card) { model_->tap(card); }

void Waves::watch(Harness& harness) {
  harness.watches.emplace_back(
      [this](PortId where, std::string_view block, Instance& instance) -> std::unique_ptr<Watcher> {
        if (!wants(where.card, block)) return nullptr;
        return std::make_unique<RtlSignals>(*this, where, block, instance);
      });
}

void Waves::close(bool to_the_present) {
  file_->close(std::min(to_the_present ? window_.to : end(), now() + period_));
}

Time Waves::end() const { return filter_.window ? window_.to : last_activity_ + kAfterActivity; }

bool Waves::wants(unsigned card, std::string_view block) const {
  return admits(filter_.cards, card) && admits(filter_.blocks, block);
}

void Waves::note_doorbell(Time at) {
  if (window_.from == kNever) window_.from = std::max(at - kLeadIn, Time{0});
  note_activity(at);
}

void Waves::note_activity(Time at) { last_activity_ = std::max(last_activity_, at); }

WaveFile& Waves::file() {
  // The RTL tells of a cycle at its end.
  file_->commit(std::min(now() - 2 * period_, end()));
  return *file_;
}

void Waves::enter_block(unsigned card, std::optional<unsigned> port, std::string_view block) {
  file_->enter_scope(fmt::format("hbl_{}", card));
  if (port) file_->enter_scope(fmt::format("port_{}", *port + 1));
  file_->enter_scope(std::string(block));
}

void Waves::leave_block(std::optional<unsigned> port) {
  for (int depth = port ? 3 : 2; depth > 0; --depth) file_->leave_scope();
}

}  // namespace hblsim::rtl
