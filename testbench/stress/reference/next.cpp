#include "testbench/stress/reference/next.h"

#include <algorithm>
#include <utility>

#include "sim/config/site.h"
#include "sim/config/text.h"

namespace hblsim::stress::reference {
namespace {

// Values of ibv_wr_opcode, ibv_send_flags and ibv_event_type.
enum Verb : unsigned {
  kRdmaWrite,
  kWriteImm,
  kSend,
  kSendImm,
  kRdmaRead,
  kCompareAndSwap,
  kFetchAndAdd,
  kLocalInv,
  kBindMw,
  kSendInv
};
enum Flag : unsigned { kFence = 1, kSignaled = 2, kInline = 8 };
enum Event : std::uint32_t { kFatalEvent = 1, kRequestEvent = 2, kAccessEvent = 3 };

struct VerbFacts {
  const char* point;
  std::uint8_t completed;    // ibv_wc_opcode
  std::uint64_t capability;  // of the card
  unsigned right;            // at the responder
};
constexpr VerbFacts kVerbs[] = {{"op.write", 1, 2, kRemoteWrite},
                                {"op.write_immediate", 1, 2, kRemoteWrite},
                                {"op.send", 0, 0, 0},
                                {"op.send_immediate", 0, 0, 0},
                                {"op.read", 2, 1, kRemoteRead},
                                {"op.compare_swap", 3, 4, kRemoteAtomic},
                                {"op.fetch_add", 4, 4, kRemoteAtomic},
                                {"op.local_invalidate", 6, 64, 0},
                                {"op.bind", 5, 64, 0},
                                {"op.send_invalidate", 0, 64, 0}};

// Further capabilities.
constexpr std::uint64_t kHasUc = 32, kHasZeroBased = 512, kHasMulticast = 1024;

bool is_atomic(std::uint64_t verb) { return verb == kCompareAndSwap || verb == kFetchAndAdd; }
bool is_answered(std::uint64_t verb) { return verb == kRdmaRead || is_atomic(verb); }
bool is_local(std::uint64_t verb) { return verb == kLocalInv || verb == kBindMw; }
bool is_send(std::uint64_t verb) { return verb == kSend || verb == kSendImm || verb == kSendInv; }

constexpr std::uint64_t kIndices = 1 << 22;
constexpr std::uint64_t kMaxSges = 12;
constexpr std::uint64_t kGrhBytes = 40;

const char* point_of(Status status) {
  switch (status) {
    case kLocalLength:
      return "status.local_length";
    case kLocalQpOperation:
      return "status.local_qp_operation";
    case kLocalProtection:
      return "status.local_protection";
    case kWindowBind:
      return "status.window_bind";
    case kRemoteInvalidRequest:
      return "status.remote_invalid_request";
    case kRemoteAccess:
      return "status.remote_access";
    case kRemoteOperation:
      return "status.remote_operation";
    case kRetriesExceeded:
      return "status.retries_exceeded";
    case kRnrRetriesExceeded:
      return "status.rnr_retries_exceeded";
    default:
      return "status.flushed";
  }
}

template <class Sges>
std::uint64_t total(const Sges& sges) {
  std::uint64_t bytes = 0;
  for (const auto& sge : sges) bytes += sge.bytes;
  return bytes;
}

template <class Sges>
Sges first_bytes(Sges sges, std::uint64_t bytes) {
  for (auto& sge : sges) bytes -= sge.bytes = std::min(sge.bytes, bytes);
  return sges;
}

}  // namespace

std::uint64_t NextReference::Entry::field(unsigned offset, unsigned bytes) const {
  std::uint64_t value = 0;
  while (bytes-- > 0) value = value << 8 | raw[offset + bytes];
  return value;
}

NextReference::Sges NextReference::Entry::sges(std::uint64_t count) const {
  Sges list;
  for (unsigned at = 64; list.size() < std::min(count, kMaxSges); at += 16) {
    list.push_back({field(at, 8), field(at + 8, 4), field(at + 12, 4)});
  }
  return list;
}

NextReference::Request::Request(const Entry& entry)
    : Entry(entry),
      opcode(field(0, 1)),
      is_inline((field(1, 1) & kInline) != 0),
      // Inline data stands as one piece, at its offset in the entry.
      local(is_local(opcode) ? Sges{}
            : is_inline      ? Sges{{64, field(4, 4), 0}}
                             : sges(field(2, 1))),
      bytes(total(local)),
      remote{field(16, 8), bytes, field(24, 4)} {}

NextReference::NextReference(const Traffic& traffic, std::uint64_t capabilities, bool lossy)
    : Reference(traffic), capabilities_(capabilities), qps_(traffic.ends.size()), lossy_(lossy) {
  make_keys();
}

void NextReference::ring(const Doorbell& doorbell) {
  Qp& qp = qps_[doorbell.end];
  const std::uint64_t ahead = (doorbell.pi.value_or(qp.sends_posted) - qp.sends_posted) % kIndices;
  if (ahead == 0) return hit("doorbell.redundant");
  if (ahead <= traffic_.ends[doorbell.end].options.entries)
    throw Unpredictable("this doorbell would run entries that nobody has written");
  if (!qp.failed) raise(doorbell.end, kFatalEvent, "event.fatal");
}

void NextReference::post(const Work& work, std::size_t member, std::uint64_t repeat) {
  const std::size_t end = work.first_end + 2 * member;
  Qp& qp = qps_[end];
  const NextEntry raw = encode_next(work, member, repeat);
  if (!work.receive) return qp.sends.push_back({raw, work.line, qp.sends_posted++});
  const bool prompt = work.at == Time{0} && work.every == Time{0} &&
                      (qp.receives.empty() || qp.receives.back().prompt) &&
                      qp.receives.size() < traffic_.ends[end].options.entries;
  qp.receives.push_back({{raw, work.line, qp.receives_posted++}, prompt});
}

void NextReference::execute() {
  senders_.clear();
  for (auto& [entry, key] : keys_) {
    key.users.clear();
    key.changed = key.read = false;
  }
  for (std::size_t near = 0; near < qps_.size(); near += 2) {
    const Qp& a = qps_[near];
    const Qp& b = qps_[peer_of(near)];
    const bool both_send = !a.failed && !b.failed && !a.sends.empty() && !b.sends.empty();
    for (const std::size_t end : {near, peer_of(near)}) {
      run_sends(end);
      if (!both_send || !qps_[end].failed) continue;
      if (!is_reliable(end)) throw Unpredictable("a QP fails while it sends; put a wait between");
      const auto& cqes = outcome_.cqes(end, true);
      throw Unpredictable(place(std::ranges::find_if(cqes, &Cqe::status)->line) +
                          ": the QP fails while its peer sends too, and either may get further; "
                          "put a wait between");
    }
  }
  for (std::size_t end = 0; end < qps_.size(); ++end) {
    Qp& qp = qps_[end];
    qp.sends.clear();
    hit("receive.flushed", qp.failed && !qp.receives.empty());
    while (qp.failed && !qp.receives.empty()) complete_receive(end, {{.status = kFlushed}});
    for (std::size_t i = 0; i < qp.receives.size(); ++i) {
      qp.receives[i].prompt = i < traffic_.ends[end].options.entries;
      qp.receives[i].from_earlier_phase = true;
    }
  }
}

void NextReference::run_sends(std::size_t end) {
  Qp& qp = qps_[end];
  const std::size_t first_transfer = transfers_.size();
  hit("doorbell.on_failed_qp", qp.failed && !qp.sends.empty());
  bool sent_on = false;  // what follows the failure may have left before the requester knew of it
  for (const Entry& entry : qp.sends) {
    const Request request(entry);
    const bool peer_was_up = !qps_[peer_of(end)].failed;
    Status status = kFlushed;
    blame(place(entry.line), [&] {
      if (!qp.failed && !qp.sends_failed && (status = check_locally(end, request)) == kSuccess &&
          !is_local(request.opcode))
        sent_on = (status = respond(end, request)) != kSuccess;
      if (sent_on) may_read(end, request);
    });

    ExpectedCqe cqe{{.index = static_cast<std::uint32_t>(entry.number % kIndices),
                     .tag = entry.field(8, 8),
                     .data = static_cast<std::uint32_t>(request.bytes),
                     .status = status},
                    entry.line};
    if (status == kSuccess) {
      cqe.opcode = kVerbs[request.opcode].completed;
      cqe.silent = (entry.field(1, 1) & kSignaled) == 0;
      hit("signal.none", cqe.silent);
      cover(end, request);
    } else {
      hit(point_of(status));
      hit("error.behind_good_work", !qp.failed && &entry != &qp.sends.front());
      hit("error.work_behind", !qp.failed && &entry != &qp.sends.back());
      (is_reliable(end) ? qp.failed : qp.sends_failed) = true;
    }
    expect(end, cqe);
    if (!is_reliable(end) || !peer_was_up || !qps_[peer_of(end)].failed) continue;

    // A responder that has failed answers no more, so what it last said cannot be asked for again.
    for (ExpectedCqe& earlier : outcome_.cqes(end, true)) earlier.may_time_out = true;
    for (std::size_t i = first_transfer; i < transfers_.size(); ++i) {
      transfers_[i].certain &= transfers_[i].target != &traffic_.ends[end];
    }
  }
}

// Also does what sends nothing.
Status NextReference::check_locally(std::size_t end, const Request& request) {
  const End& self = traffic_.ends[end];
  const std::uint64_t verb = request.opcode;
  if (verb > kSendInv) return kLocalQpOperation;
  const bool answered = is_answered(verb);
  const bool zero_based = verb == kBindMw && (request.field(60, 4) & kZeroBased) != 0;
  const std::uint64_t needed = kVerbs[verb].capability | (zero_based ? kHasZeroBased : 0) |
                               (is_reliable(end) || is_datagram(end) ? 0 : kHasUc);
  const bool of_service = is_datagram(end) ? verb == kSend || verb == kSendImm
                                           : is_reliable(end) || (!answered && verb != kSendInv);
  if ((needed & ~capabilities_) != 0 || !of_service) return kLocalQpOperation;
  if (verb == kBindMw) return bind(end, request) ? kSuccess : kWindowBind;
  if (verb == kLocalInv)
    return invalidate(end, request.field(28, 4), false) ? kSuccess : kWindowBind;

  hit("limit.no_reads", answered && self.max_reads == 0);
  if (answered && self.max_reads == 0) return kLocalQpOperation;
  if (request.is_inline ? answered || request.bytes > 192 : request.field(2, 1) > kMaxSges)
    return kLocalQpOperation;
  if (request.bytes > (is_datagram(end) ? self.options.mtu_bytes : 1U << 30) ||
      (is_atomic(verb) && request.bytes != 8))
    return kLocalLength;
  const bool covered = request.is_inline || covers(end, request.local, answered ? +kLocalWrite : 0);
  return covered ? kSuccess : kLocalProtection;
}

// Gives the requester's status.
Status NextReference::respond(std::size_t end, const Request& request) {
  const std::size_t peer = peer_of(end);
  if (const unsigned group = traffic_.ends[end].sends_to; group != 0) {
    may_read(end, request);
    unsigned members = 0;
    for (std::size_t i = 0; i < qps_.size() && (capabilities_ & kHasMulticast) != 0; ++i) {
      if (traffic_.ends[i].joins != group) continue;
      deliver_unreliably(end, i, request);
      hit(++members == 1 ? "multicast.delivered" : "multicast.copied");
    }
    return kSuccess;
  }
  if (!is_reliable(end)) {
    may_read(end, request);
    deliver_unreliably(end, peer, request);
    return kSuccess;
  }
  if (qps_[peer].failed) {
    if (traffic_.ends[end].options.timeout == 0)
      throw Unpredictable("with no timeout, the QP waits for ever");
    return kRetriesExceeded;
  }
  const unsigned right = kVerbs[request.opcode].right;
  if ((right & ~traffic_.ends[peer].rights) != 0) {
    raise(peer, kRequestEvent, "event.invalid_request");
    return kRemoteInvalidRequest;
  }
  const unsigned answers = is_answered(request.opcode) ? traffic_.ends[peer].max_answers : ~0U;
  if (answers != 0 && answers < traffic_.ends[end].max_reads)
    throw Unpredictable("it may or may not be more than its peer answers at once");
  hit("limit.no_answers", answers == 0);
  const bool atomic = is_atomic(request.opcode);
  bool misaligned = atomic && request.remote.address % 8 != 0;
  if (right != 0) use_window(end, request.remote.key, false, request.opcode == kRdmaRead);
  const bool covered = right == 0 || covers(peer, {request.remote}, right);
  misaligned |= atomic && covered && translated(peer, {request.remote})[0].address % 8 != 0;
  if (answers == 0 || misaligned) {
    raise(peer, kAccessEvent, "event.access");
    return kRemoteInvalidRequest;
  }
  // Only a write's last packet tells that it has an immediate.
  if (!covered && request.opcode == kWriteImm &&
      request.bytes <= traffic_.ends[end].options.mtu_bytes) {
    hit("receive.access_error");
    return take_receive(end, peer, request, kLocalAccess);
  }
  if (!covered) {
    raise(peer, kAccessEvent, "event.access");
    return kRemoteAccess;
  }
  const bool takes_receive = request.opcode == kWriteImm || is_send(request.opcode);
  const Status status = takes_receive ? take_receive(end, peer, request) : kSuccess;
  // A write's immediate comes last, so its data may have landed though there is no receive.
  if (right != 0) move(end, peer, request, {request.remote}, status == kSuccess);
  return status;
}

// What the responder cannot take is dropped, and neither end hears of that.
void NextReference::deliver_unreliably(std::size_t end, std::size_t peer, const Request& request) {
  if (senders_.try_emplace(peer, end).first->second != end)
    throw Unpredictable("two QPs send to one, in any order; put a wait between");
  const Qp& qp = qps_[peer];
  const bool write = !is_send(request.opcode);
  if (write) use_window(end, request.remote.key, false);
  if (qp.failed || (write && ((traffic_.ends[peer].rights & kRemoteWrite) == 0 ||
                              !covers(peer, {request.remote}, kRemoteWrite)))) {
    return hit("unreliable.refused");
  }
  hit(is_datagram(end) ? "unreliable.ud" : "unreliable.uc");
  hit("unreliable.lossy", lossy_);
  const bool needs_receive = request.opcode != kRdmaWrite;
  const bool dropped = needs_receive && qp.receives.empty();
  hit("unreliable.no_receive", dropped && !lossy_);
  if (write) move(end, peer, request, {request.remote}, !dropped && !lossy_);
  if (!needs_receive || dropped) return;
  if (lossy_) return spoil_receives(end, peer, request);
  if (!qp.receives.front().prompt)
    throw Unpredictable("its receive comes late or waits for a slot, so it may be dropped");
  take_receive(end, peer, request);
}

// The message may land in any of them, or in none.
void NextReference::spoil_receives(std::size_t end, std::size_t peer, const Request& request) {
  for (const Receive& receive : qps_[peer].receives) {
    Sges buffers = receive.sges(receive.field(8, 1));
    if (!covers(peer, buffers, kLocalWrite))
      throw Unpredictable("on a lossy link, it may or may not meet a receive that fails");
    if (is_datagram(end)) buffers = write_grh(end, peer, request, buffers, false);
    if (is_send(request.opcode)) move(end, peer, request, buffers, false);
  }
}

// Returns what is left of the buffers. A switch may set the ECN bits, and so change the checksum.
NextReference::Sges NextReference::write_grh(std::size_t end, std::size_t peer,
                                             const Request& request, Sges buffers, bool certain) {
  const End& self = traffic_.ends[end];
  std::vector<std::optional<std::uint8_t>> header(20, 0);
  const auto put = [&](std::optional<std::uint64_t> value, unsigned bytes) {
    while (bytes-- > 0) {
      header.emplace_back();
      if (value) header.back() = static_cast<std::uint8_t>(*value >> 8 * bytes);
    }
  };
  put(0x45, 1);
  put(std::nullopt, 1);
  put(52 + (request.opcode == kSendImm ? 4 : 0) + (request.bytes + 3) / 4 * 4, 2);
  put(0x4000, 4);
  put(request.field(55, 1) != 0 ? request.field(55, 1) : 64, 1);
  put(17, 1);
  put(std::nullopt, 2);
  put(port_ipv4(self.card, self.port), 4);
  put(request.field(56, 4), 4);

  auto byte = header.begin();
  for (Sge& sge : buffers) {
    for (; sge.bytes != 0 && byte != header.end(); ++byte, ++sge.address, --sge.bytes) {
      transfers_.push_back({.line = request.line,
                            .certain = certain && byte->has_value(),
                            .stream = end + 1,
                            .target = &traffic_.ends[peer],
                            .to = {translated(peer, {sge})[0].address},
                            .bytes = 1,
                            .data = {byte->value_or(0)}});
    }
  }
  return buffers;
}

// `failure` is the receive's status, if that is known already.
Status NextReference::take_receive(std::size_t end, std::size_t peer, const Request& request,
                                   Status failure) {
  const bool patient = traffic_.ends[end].rnr_retries == 7;
  if (qps_[peer].receives.empty()) {
    if (patient) throw Unpredictable("there is no receive for it, so it waits for ever");
    return kRnrRetriesExceeded;
  }
  const Receive& receive = qps_[peer].receives.front();
  if (!receive.prompt && !patient) {
    throw Unpredictable(
        "its receive comes late or waits for a slot, and its RNR retries may or may not last");
  }
  hit("receive.from_earlier_phase", receive.from_earlier_phase);
  hit("receive.ring_wrap", receive.number == traffic_.ends[peer].options.entries);

  const std::uint64_t bytes = request.bytes + (is_datagram(end) ? kGrhBytes : 0);
  ExpectedCqe cqe{{.data = static_cast<std::uint32_t>(bytes),
                   .status = failure,
                   .opcode = static_cast<std::uint8_t>(request.opcode == kWriteImm ? 129 : 128)}};
  if (request.opcode != kSend) {
    cqe.flags = request.opcode == kSendInv ? 8 : 2;
    cqe.immediate = static_cast<std::uint32_t>(request.field(28, 4));
  }
  if (is_datagram(end)) cqe.flags |= 1;
  if (request.opcode != kWriteImm) {
    if (receive.field(8, 1) > kMaxSges) throw Unpredictable("its receive has more than 12 SGEs");
    const Sges whole = receive.sges(receive.field(8, 1));
    Sges used = first_bytes(whole, bytes);
    const bool fits = bytes <= total(whole);
    const bool covered = covers(peer, used, kLocalWrite);
    if (!fits && !covered) throw Unpredictable("its receive has two reasons to fail");
    cqe.status = !fits ? kLocalLength : (covered ? kSuccess : kLocalProtection);
    hit("receive.too_short", !fits);
    hit("receive.bad_key", !covered);
    hit("receive.longer", bytes < total(whole));
    hit("sge.scatter", whole.size() > 1);
    // The packets before the one that fails may have landed, as far as their keys reach.
    for (Sge& sge : used) {
      if (sge.bytes == 0 || refusal(peer, sge, kLocalWrite) == nullptr) continue;
      const bool starts_well = refusal(peer, {sge.address, 1, sge.key}, kLocalWrite) == nullptr;
      const Key* const region = starts_well ? entry_of(peer, sge.key) : nullptr;
      sge.bytes = region != nullptr ? region->start + region->bytes - sge.address : 0;
    }
    if (is_datagram(end)) used = write_grh(end, peer, request, used, cqe.status == kSuccess);
    move(end, peer, request, used, cqe.status == kSuccess);
  }
  if (cqe.status == kLocalLength && !is_reliable(end)) {
    hit("unreliable.too_long");  // the receive serves the next message
    return kSuccess;
  }
  if (cqe.status == kSuccess && request.opcode == kSendInv &&
      !invalidate(peer, request.field(28, 4), true)) {
    hit("receive.bad_invalidation");
    cqe.status = kWindowBind;
  }
  complete_receive(peer, cqe);
  if (cqe.status == kSuccess) return kSuccess;
  qps_[peer].failed = true;
  if (cqe.status == kLocalLength) return kRemoteInvalidRequest;
  return cqe.status == kLocalProtection ? kRemoteOperation : kRemoteAccess;
}

// One QP's requests act on its peer's memory in order, and their answers land in order. But a read
// may be run again after later writes, and only a fence holds a request until the answers are in.
void NextReference::move(std::size_t end, std::size_t peer_end, const Request& request,
                         const Sges& remote, bool certain) {
  const End& self = traffic_.ends[end];
  const End& peer = traffic_.ends[peer_end];
  Sges near = request.is_inline ? request.local : translated(end, request.local);
  Sges far = translated(peer_end, remote);
  const std::uint64_t word = is_atomic(request.opcode) ? far[0].address : 0;
  const std::size_t requests = end + 1;
  const std::size_t answers = traffic_.ends.size() + end + 1;
  const bool answered = is_answered(request.opcode);
  const bool fenced = (request.field(1, 1) & kFence) != 0;

  if (is_atomic(request.opcode)) {
    const auto change = [this, adds = request.opcode == kFetchAndAdd,
                         compare = request.field(48, 8),
                         operand = request.field(56, 8)](std::uint64_t old) {
      if (adds) return old + operand;
      hit(old == compare ? "atomic.swapped" : "atomic.kept");
      return old == compare ? operand : old;
    };
    transfers_.push_back({.line = request.line,
                          .stream = requests,
                          .target = &peer,
                          .to = {word},
                          .bytes = 8,
                          .atomic = change});
  }

  // A transfer for each stretch that is contiguous at both ends.
  for (auto here = near.begin(), there = far.begin(); here != near.end() && there != far.end();) {
    const std::uint64_t bytes = std::min(here->bytes, there->bytes);
    Transfer piece{.line = request.line,
                   .certain = certain,
                   .only_lost = !certain && !is_reliable(end),
                   .stream = answered ? answers : requests,
                   .follows = answered ? requests : (fenced ? answers : 0),
                   .source = answered ? &peer : &self,
                   .from = {(answered ? there : here)->address},
                   .target = answered ? &self : &peer,
                   .to = {(answered ? here : there)->address},
                   .bytes = bytes};
    if (request.is_inline) {
      piece.source = nullptr;
      piece.data.assign(request.raw.begin() + here->address,
                        request.raw.begin() + here->address + bytes);
    } else if (is_atomic(request.opcode)) {
      piece.source = nullptr;
      piece.found_from = there->address - word;
    }
    if (bytes != 0) transfers_.push_back(std::move(piece));
    for (auto* cursor : {&here, &there}) {
      (*cursor)->address += bytes;
      if (((*cursor)->bytes -= bytes) == 0) ++*cursor;
    }
  }
}

// A request that changes nothing may still meet an MMU fault as its data is read.
void NextReference::may_read(std::size_t end, const Request& request) {
  if (request.is_inline || is_answered(request.opcode)) return;
  for (const Sge& sge : request.local) {
    if (sge.bytes == 0 || refusal(end, sge, 0) != nullptr) continue;
    transfers_.push_back({.line = request.line,
                          .certain = false,
                          .source = &traffic_.ends[end],
                          .from = {translated(end, {sge})[0].address},
                          .bytes = sge.bytes});
  }
}

void NextReference::complete_receive(std::size_t end, ExpectedCqe cqe) {
  const Receive& receive = qps_[end].receives.front();
  cqe.requester = false;
  cqe.index = static_cast<std::uint32_t>(receive.number % kIndices);
  cqe.tag = receive.field(0, 8);
  cqe.line = receive.line;
  if (knows_receives(end)) expect(end, cqe);
  qps_[end].receives.pop_front();
}

void NextReference::raise(std::size_t end, std::uint32_t event, const char* point) {
  const End& self = traffic_.ends[end];
  outcome_.failures.push_back({self.card, self.port, self.options.number, event});
  qps_[end].failed = true;
  hit(point);
}

void NextReference::cover(std::size_t end, const Request& request) {
  const std::uint64_t mtu_bytes = traffic_.ends[end].options.mtu_bytes;
  cover_entry(end, request.number,
              is_local(request.opcode)
                  ? 0
                  : std::max<std::uint64_t>((request.bytes + mtu_bytes - 1) / mtu_bytes, 1));
  if (!is_atomic(request.opcode) && !is_local(request.opcode))
    cover_size(end, request.bytes, request.bytes);
  hit(kVerbs[request.opcode].point);
  hit("op.inline", request.is_inline);
  hit("header.traffic_class", traffic_.ends[end].options.dscp != 0);
  hit("header.hop_limit", traffic_.ends[end].hop_limit != 64);
  hit(is_answered(request.opcode) ? "sge.scatter" : "sge.gather", request.local.size() > 1);
}

}  // namespace hblsim::stress::reference
