#include "api/instance.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "sim/card.h"
#include "sim/config/chip_named.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/probes/frame.h"
#include "sim/probes/frame_decoder.h"
#include "sim/probes/frame_layout.h"
#include "testbench/stress/scoreboard.h"

namespace hblsim::api {
namespace {

// A case cannot see the frames that the caller holds, so it gives each this long to come back.
constexpr Time kFrameGrace = std::chrono::microseconds(100);

constexpr std::string_view kCaseName = "the case";

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
}

std::array<std::uint64_t, 3> on_the_wire(const Packet& reduction) {
  return {reduction.destination_qpn, reduction.psn,
          formats::get(reduction.address, frame::kReducedAddress)};
}

}  // namespace

Setup Setup::of_case(std::string traffic, std::uint32_t own_cards) {
  if (own_cards > 3) refuse("a case has cards 0 and 1, so own_cards cannot be {:#x}", own_cards);
  if (traffic.size() > kMaxInputBytes) {
    refuse("the case is larger than the limit of {} MiB", kMaxInputBytes >> 20);
  }
  const auto preamble = stress::Preamble::parse(traffic, kCaseName);
  Setup setup{.chip = preamble.chip.value_or(""), .settings = preamble.settings};
  for (const std::string& spec : preamble.faults) setup.faults.push_back(Fault::parse(spec));
  if (preamble.seed) setup.seed = parse_whole(*preamble.seed);
  setup.traffic = std::move(traffic);
  setup.own_cards = own_cards;
  return setup;
}

const ChipFacts& chip_or_default(std::string_view name) {
  return name.empty() ? kGaudi2 : chip_named(name);
}

struct Instance::Node final : tlm::tlm_analysis_if<unsigned> {
  Node(Instance& its_owner, unsigned its_index)
      : owner(its_owner), index(its_index), card(owner.cluster_->card(index)) {
    if (!owner.player_) own_host.emplace(card, *owner.params_.chip);
    card.interrupt.bind(*this);
    // The driver hears of writes that come this way.
    memory = card.serve_dma([this](const DmaAccess& access) { return memory(access); },
                            DmaWrites::kPosted);
  }

  bench::Host& host() { return own_host ? *own_host : owner.player_.value().driver(index).host(); }
  void write(const unsigned& vector) override {
    if (owner.is_callers(index)) return;
    owner.emit({.address = vector, .kind = HBLSIM_INTERRUPT, .card = index});
  }

  Instance& owner;
  unsigned index;
  Card& card;
  std::optional<bench::Host> own_host;
  DmaServer memory;
  std::optional<DmaAccess> unanswered;
};

class Instance::Cable final : public FrameSink {
 public:
  Cable(Instance& owner, PortId where) : owner_(owner), where_(where) {}

  void receive(PacketPtr packet, Time at) override {
    owner_.later_.push(
        {{.kind = HBLSIM_FRAME, .card = where_.card, .port = where_.port}, encode_frame(*packet)},
        at);
    if (!owner_.case_) return;
    if (packet->reduction) owner_.reduced_at_[on_the_wire(*packet)] = packet->address;
    owner_.frames_back_.cancel();
    owner_.frames_back_.schedule_by(at + kFrameGrace);
  }

 private:
  Instance& owner_;
  PortId where_;
};

Instance::Instance(SteppedLoop& loop, const Setup& setup)
    : loop_(loop), params_(chip_or_default(setup.chip)), own_cards_(setup.own_cards) {
  ParamTable table;
  params_.declare(table);
  fabric_.declare(table);
  for (const std::string& assignment : setup.settings) {
    const std::vector<std::string_view> sides = split(assignment, '=');
    if (sides.size() != 2) refuse("a setting is KEY=VALUE, not '{}'", assignment);
    table.set(sides[0], sides[1]);
  }
  params_.validate();
  fabric_.validate();

  const ChipFacts& chip = *params_.chip;
  cluster_.emplace(
      setup.topology.empty() ? Topology::pair(chip) : Topology::read(chip, setup.topology), params_,
      fabric_, log_, probes_, setup.faults, setup.seed);
  probes_.add(*this);
  if (setup.traffic) start_case(*setup.traffic, setup.seed);
  for (const Site& site : cluster_->sites()) {
    nodes_.push_back(std::make_unique<Node>(*this, site.card));
  }
}

Instance::~Instance() = default;

void Instance::start_case(const std::string& text, std::uint64_t seed) {
  Cluster& cluster = cluster_.value();
  traffic_ = stress::Traffic::parse(text, kCaseName, *params_.chip, params_.legacy_checks);
  if (const auto why = find_uncabled(traffic_, cluster.topology())) refuse("{}", *why);
  stress::require_predictable(traffic_, params_);
  for (const Site& site : cluster.sites()) {
    if (!is_callers(site.card)) continue;
    cluster.card(site.card).intercept_registers =
        [this, card = site.card](bool write, std::uint64_t address, auto data, Time delay) {
          return divert(card, {write, address, data}, delay);
        };
  }
  stress::Player& player = player_.emplace(traffic_, cluster, probes_, seed);
  player.messages().sizes_are_known = own_cards_ == 0;
  case_.emplace(loop_, [this, &player, &cluster] {
    const auto failure = play_and_check(traffic_, player, cluster, params_).failure;
    log_.flush();
    if (!failure) return emit({.kind = HBLSIM_CASE_PASSED});
    emit_text(HBLSIM_CASE_FAILED, failure->check + ": " + failure->message);
  });
}

Instance::Node& Instance::node(unsigned card) {
  if (card >= nodes_.size()) refuse("there is no card {}, only 0 to {}", card, nodes_.size() - 1);
  return *nodes_[card];
}

void Instance::check_port(PortId where) {
  if (where.port < formats::regs::kPorts) return;
  refuse("there is no port {}, only 0 to {}", where.port, formats::regs::kPorts - 1);
}

void Instance::reset(unsigned card) {
  node(card).card.reset();
  node(card).unanswered.reset();
  std::erase_if(events_, [&](const Event& event) {
    return event.header.card == card &&
           (event.header.kind == HBLSIM_DMA_READ || event.header.kind == HBLSIM_DMA_WRITE);
  });
}

void Instance::write_registers(unsigned card, std::uint64_t address, Raw from) {
  bench::Host& host = node(card).host();
  caller_writes_ = true;
  host.write_registers(address, from);
}

void Instance::register_write(unsigned card, std::uint64_t address, Raw data, Time delay) {
  if (std::exchange(caller_writes_, false)) return;
  const hblsim_event header{.address = address, .kind = HBLSIM_REGISTER_WRITE, .card = card};
  if (delay == Time{0}) return emit(header, data);
  later_.push({header, {data.begin(), data.end()}}, now() + delay);
}

// hblsim's card stays, as the caller's HBM if the caller has none, but its engines get no work.
bool Instance::divert(unsigned card, const DmaAccess& access, Time delay) {
  if (access.write) {
    if (caller_writes_ || access.address >= formats::regs::kHbmWindow) return false;
    register_write(card, access.address, access.data, delay);
    return true;
  }
  // Before the script starts, the driver reads only what it has written itself.
  if (!case_ || !case_->is_running()) return false;
  unanswered_read_ = access.data;
  emit({.address = access.address,
        .kind = HBLSIM_REGISTER_READ,
        .card = card,
        .size = static_cast<std::uint32_t>(access.data.size())});
  case_->pause();
  return true;
}

void Instance::answer_register_read(Raw answer) {
  if (!unanswered_read_) refuse("no read of registers waits for an answer");
  if (answer.size() != unanswered_read_->size()) {
    refuse("the answer must have {} bytes, not {}", unanswered_read_->size(), answer.size());
  }
  std::ranges::copy(answer, unanswered_read_->begin());
  unanswered_read_.reset();
  read_answered_ = true;
}

void Instance::require_callers(unsigned card) const {
  if (!is_callers(card)) refuse("card {} is not one of the case's own_cards", card);
}

void Instance::interrupt(unsigned card, unsigned vector) {
  require_callers(card);
  node(card).card.interrupt.write(vector);
}

void Instance::retire(PortId where, std::uint32_t qpn, std::uint32_t index) {
  require_callers(where.card);
  check_port(where);
  probes_.tell(&Probe::retired, where, qpn, index, now());
}

void Instance::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time /*at*/) {
  if (is_callers(where.card)) return;
  emit(
      {.kind = HBLSIM_RETIRED, .card = where.card, .port = where.port, .qpn = qpn, .index = index});
}

void Instance::idle() {
  if (own_cards_ == 0) refuse("the caller has no cards of its own here");
  // The caller cannot speak for what it has not seen.
  if (events_.empty()) loop_.busy_elsewhere = false;
}

void Instance::read_registers(unsigned card, std::uint64_t address, std::span<std::uint8_t> into) {
  node(card).host().read_registers(address, into);
}

void Instance::access_memory(unsigned card, const DmaAccess& access) {
  const auto& hbm = params_.chip->hbm;
  if (!hbm.contains(access.address)) {
    node(card).memory(access);
    return;
  }
  const std::uint64_t window = formats::regs::kHbmWindow + access.address - hbm.base;
  access.write ? write_registers(card, window, access.data)
               : read_registers(card, window, access.data);
}

void Instance::take_dma(unsigned card) {
  Node& taken = node(card);
  const auto ask = [this, &taken](const DmaAccess& access) {
    taken.unanswered = access;
    emit({.address = access.address,
          .kind = access.write ? HBLSIM_DMA_WRITE : HBLSIM_DMA_READ,
          .card = taken.index,
          .size = static_cast<std::uint32_t>(access.data.size())},
         access.write ? Raw(access.data) : Raw());
    return std::optional<DmaResult>();
  };
  taken.card.serve_dma(ask, DmaWrites::kAwaited);
}

void Instance::end_dma(unsigned card, std::optional<Raw> answer) {
  Node& asker = node(card);
  if (!asker.unanswered) refuse("no DMA of card {} waits for an answer", card);
  const DmaAccess access = *asker.unanswered;
  if (answer) {
    const std::size_t wanted = access.write ? 0 : access.data.size();
    if (answer->size() != wanted) {
      refuse("the answer to the {} at {:#x} must have {} bytes, not {}",
             access.write ? "write" : "read", access.address, wanted, answer->size());
    }
    std::ranges::copy(*answer, access.data.begin());
  }
  asker.unanswered.reset();
  asker.card.finish_dma({.error = answer ? "" : "an error response"});
}

void Instance::take_port(PortId where) {
  check_port(where);
  Card& card = node(where.card).card;
  card.connect(where.port, *cables_.emplace_back(std::make_unique<Cable>(*this, where)));
}

void Instance::send_frame(PortId where, Raw frame) {
  check_port(where);
  PacketPtr packet = decode_frame(frame, *params_.chip);
  if (const auto sent = reduced_at_.find(on_the_wire(*packet));
      packet->reduction && sent != reduced_at_.end()) {
    packet->address = sent->second;
  }
  node(where.card).card.input(where.port).receive(std::move(packet), now());
}

void Instance::emit(hblsim_event header, Raw data) {
  header.time_ps = now().count();
  if (!data.empty()) header.size = static_cast<std::uint32_t>(data.size());
  events_.push_back({header, {data.begin(), data.end()}});
  loop_.pause();
  if (header.kind == HBLSIM_FRAME || header.kind == HBLSIM_REGISTER_WRITE) {
    loop_.busy_elsewhere = own_cards_ != 0;
  }
}

void Instance::emit_text(hblsim_event_kind kind, std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  emit({.kind = kind}, {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
}

bool Instance::case_may_go_on() {
  if (read_answered_ || unanswered_read_) return read_answered_;
  return case_ && !case_->ended() && loop_.next_activity() == kNever &&
         std::ranges::none_of(nodes_,
                              [](const auto& each) { return each->unanswered.has_value(); });
}

Time Instance::next_time() {
  return !events_.empty() || case_may_go_on() ? now() : loop_.first_event();
}

std::optional<Instance::Event> Instance::run(Time until) {
  constexpr auto kInStep = EventLoop::Coupling::kInStep;
  if (until < now()) {
    refuse("the clock is at {} ps, and cannot go back to {} ps", now().count(), until.count());
  }
  while (events_.empty()) {
    if (case_may_go_on()) {
      read_answered_ = false;
      case_.value().step();
    } else if (const Time next = loop_.first_event(); next != kNever && next <= until) {
      loop_.run(until == kNever ? kNever : until + Time{1}, StopAt::kLastEvent, kInStep);
    } else {
      if (until != kNever) loop_.run(until, StopAt::kEnd, kInStep);
      log_.flush(until);
      if (events_.empty()) return std::nullopt;
    }
  }
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

}  // namespace hblsim::api
