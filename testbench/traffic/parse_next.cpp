// The statements and keys that only next has.
#include <algorithm>
#include <array>
#include <utility>

#include "sim/config/text.h"
#include "testbench/traffic/parser.h"

namespace hblsim::stress {
namespace {

namespace hw = formats::next;
using hw::Opcode;
using hw::regs::QpType;

constexpr std::uint32_t kGrhBytes = 40;
constexpr std::uint64_t kMaxWord = ~std::uint64_t{0};

bool takes_receive(const Work& work) {
  const Opcode opcode = work.verbs.opcode;
  return opcode == Opcode::kWriteImmediate || opcode == Opcode::kSend ||
         opcode == Opcode::kSendImmediate || opcode == Opcode::kSendInvalidate;
}

void address_datagram(VerbsWork& verbs, const End& end, const End& peer) {
  const bool group = end.sends_to != 0;
  const std::uint32_t ipv4 = group ? group_ipv4(end.sends_to) : port_ipv4(peer.card, peer.port);
  const std::uint64_t mac =
      group ? formats::roce::multicast_mac(ipv4) : port_mac(peer.card, peer.port);
  const std::uint64_t header = end.hop_limit << 8 | end.options.dscp << 2;
  verbs.datagram = {header << 48 | mac, ipv4};
  verbs.remote_qpn = group ? formats::roce::kMulticastQpn : peer.options.number;
}

// The opcode, the flags and the operands.
void read_operation(Statement& line, Work& work) {
  const std::string_view verb = line.verb();
  bench::WorkRequest& request = work.request;
  VerbsWork& verbs = work.verbs;
  if (line.flag("fence")) verbs.flags |= hw::send_flag::kFence;
  if (verb == "read") {
    verbs.opcode = Opcode::kRead;
  } else if (verb == "fetch-add") {
    verbs.opcode = Opcode::kFetchAdd;
    verbs.operand = line.number("add", 0, kMaxWord).value_or(1);
  } else if (verb == "compare-swap") {
    verbs.opcode = Opcode::kCompareSwap;
    verbs.compare = line.number("compare", 0, kMaxWord).value_or(0);
    verbs.operand = line.number("swap", 0, kMaxWord).value_or(verbs.compare + 1);
  } else {
    const auto immediate = line.number("imm", 0, 0xFFFF'FFFF);
    verbs.immediate = static_cast<std::uint32_t>(immediate.value_or(0));
    verbs.opcode = verb == "send" ? (immediate ? Opcode::kSendImmediate : Opcode::kSend)
                                  : (immediate ? Opcode::kWriteImmediate : Opcode::kWrite);
    if (line.flag("inline")) {
      verbs.flags |= hw::send_flag::kInline;
      request.size = 16;
      line.read("size", request.size, 0, hw::kMaxInlineBytes);
      request.inline_data = inline_bytes(request.local_tag, request.size);
    }
  }
}

}  // namespace

void Parser::read_rights(Statement& line, const std::string& key, std::uint8_t& rights) {
  const auto text = line.text(key);
  if (!text) return;
  rights = 0;
  for (const std::string_view item : split(*text, ',')) {
    // In the order of their bits.
    const std::size_t bit = choose(
        key, item, {"local-write", "remote-write", "remote-read", "remote-atomic", "bind", "none"});
    rights = static_cast<std::uint8_t>((rights | 1U << bit) & kAllRights);
  }
}

void Parser::read_service(Statement& line, End& near, End& far) {
  if (const auto service = line.choice("service", {"rc", "uc", "ud"}))
    near.type = far.type = std::array{QpType::kRc, QpType::kUc, QpType::kUd}[*service];
  near.max_answers = near.max_reads;
  line.read("answers", near.max_answers, 0, hw::kMaxReadsAndAtomics);
  line.read("hop-limit", near.hop_limit, 1, 255);
  line.read("group", near.sends_to, 1, 255);
  require(near.sends_to == 0 || near.type == QpType::kUd, "group= needs service=ud");
  far.max_answers = near.max_answers;
  far.hop_limit = near.hop_limit;
  far.joins = near.sends_to;
}

void Parser::declare_window(Statement& line, std::string name) {
  require(!buffers_.contains(name) && !window_keys_.contains(name),
          "there is a buffer or a window '{}' already", name);
  require(traffic_.windows.size() < kBufferSlots, "a file takes at most {} windows", kBufferSlots);
  Window window{std::move(name)};
  line.read("card", window.card, 0, kMaxCards - 1);
  line.read("asid", window.asid, 1, kMaxAsid);
  line.read("type", window.type, 1, 2);
  window.first_key = static_cast<std::uint32_t>(kFirstWindowEntry + traffic_.windows.size()) << 8;
  window_keys_[window.name] = window.first_key;
  traffic_.windows.push_back(std::move(window));
}

void Parser::reregister(Statement& line) {
  const std::size_t index = buffer_named(line.subject("a buffer"));
  const Buffer& buffer = traffic_.buffers[index];
  Registration terms{line.line(), index, buffer.rights, buffer.bytes, line.flag("zero-based")};
  read_rights(line, "rights", terms.rights);
  line.read("size", terms.bytes, 0, buffer.bytes);
  bases_[buffer.key] = terms.zero_based ? buffer.address : 0;
  Phase& next = phase(true);
  std::erase(next.deregistered, index);
  next.registrations.push_back(terms);
}

void Parser::resize(Statement& line) {
  const Group group = group_named(line);
  const Time at = line.duration("at").value_or(Time{0});
  for (std::size_t i = 0; i < group.qps; ++i)
    phase(false).resizes.push_back({group.first_end + 2 * i, at});
}

std::uint32_t& Parser::window_key(std::string_view name) {
  const auto found = window_keys_.find(name);
  require(found != window_keys_.end(), "no window '{}' is declared above", name);
  return found->second;
}

// Each bind gives its window the next key.
void Parser::post_on_window(Statement& line, Work work) {
  VerbsWork& verbs = work.verbs;
  std::uint32_t& key = window_key(line.text("mw").value_or(""));
  verbs.opcode = line.verb() == "bind" ? Opcode::kBindWindow : Opcode::kLocalInvalidate;
  if (verbs.opcode == Opcode::kLocalInvalidate) {
    verbs.immediate = key;
  } else {
    work.request.size = 8192;
    line.read("size", work.request.size, 0, kMaxBufferBytes);
    work.overruns = line.flag("overrun");
    const Place to = read_place(line, "to", traffic_.ends[work.first_end], work.request.size, work);
    work.request.remote = to.address;
    verbs.lkey = read_key(line, "lkey", to.key);
    verbs.remote_base = bases_[verbs.lkey];
    verbs.rkey = key = (key & ~0xFFU) | ((key + 1) & 0xFF);
    verbs.rights = hw::regs::access::kRemote;
    read_rights(line, "rights", verbs.rights);
    const bool zero_based = line.flag("zero-based");
    if (zero_based) verbs.rights |= hw::regs::access::kZeroBased;
    bases_[key] = zero_based ? to.address : verbs.remote_base;
  }
  phase(false).work.push_back(std::move(work));
}

std::uint32_t Parser::read_key(Statement& line, std::string_view key, std::uint32_t right) {
  const auto text = line.text(key);
  if (!text) return right;
  if (window_keys_.contains(*text)) return window_key(*text);
  if (!buffers_.contains(*text) && lower_case(*text) == "wrong") return right ^ 1;
  return traffic_.buffers[blame(key, [&] { return buffer_named(*text); })].key;
}

void Parser::post_on_next(Statement& line, Work work) {
  const std::string_view verb = line.verb();
  if (verb == "bind" || verb == "unbind") return post_on_window(line, std::move(work));
  const End& end = traffic_.ends[work.first_end];
  const End& peer = traffic_.ends[peer_of(work.first_end)];
  const bool atomic = verb == "fetch-add" || verb == "compare-swap";
  bench::WorkRequest& request = work.request;
  VerbsWork& verbs = work.verbs;
  const bool datagram = end.type == QpType::kUd;
  request.size = atomic     ? 8
                 : datagram ? end.options.mtu_bytes + (work.receive ? kGrhBytes : 0)
                            : 8192;
  if (datagram && !work.receive) {
    require(work.qps == 1 || end.sends_to != 0, "datagrams need a line for each QP, or a group");
    address_datagram(verbs, end, peer);
  }
  if (!work.receive) read_operation(line, work);
  if (const auto window = verb == "send" ? line.text("invalidate") : std::nullopt) {
    require(verbs.opcode == Opcode::kSend, "a send has imm= or invalidate=, but not both");
    verbs.opcode = Opcode::kSendInvalidate;
    verbs.immediate = window_key(*window);
  }
  if (!atomic) line.read("size", request.size, 0, kMaxBufferBytes);

  work.overruns = line.flag("overrun");
  work.room = kMaxBufferBytes;
  const auto place = [&](std::string_view key, const End& owner, std::uint32_t more = 0) {
    const Place found = read_place(line, key, owner, request.size + more, work);
    work.room = std::min(work.room, found.room);
    return found;
  };
  const bool lands_here = work.receive || verb == "read";
  if ((verbs.flags & hw::send_flag::kInline) == 0) {
    const Place local = place(atomic ? "result" : (lands_here ? "to" : "from"), end);
    request.local = local.address;
    verbs.lkey = read_key(line, "lkey", local.key);
    verbs.local_base = bases_[verbs.lkey];
    line.read("sges", verbs.sges, 1, hw::kMaxSges);
  }
  if (!work.receive && verb != "send") {
    const Place remote = place(lands_here ? "from" : "to", peer);
    request.remote = remote.address;
    verbs.rkey = read_key(line, "rkey", remote.key);
    verbs.remote_base = bases_[verbs.rkey];
  }

  if (work.receive) receiving_ends_.insert(work.first_end);
  if (takes_receive(work)) {
    Work receive{.line = work.line,
                 .first_end = peer_of(work.first_end),
                 .qps = work.qps,
                 .request = {.local_tag = request.local_tag},
                 .count = work.count,
                 .receive = true,
                 .implied = true};
    if (verb == "send") {
      if (line.has("to")) sends_with_place_.try_emplace(receive.first_end, work.line);
      const std::uint32_t header_bytes = datagram ? kGrhBytes : 0;
      const Place to = place("to", peer, header_bytes);
      receive.request.local = to.address;
      receive.request.size = request.size + header_bytes;
      receive.verbs.lkey = to.key;
      receive.verbs.local_base = bases_[to.key];
      receive.step = work.step;
      receive.room = work.room;
    }
    phase(false).work.push_back(std::move(receive));
  }
  phase(false).work.push_back(std::move(work));
}

void Parser::settle_receives() {
  for (const auto& [end, line] : sends_with_place_) {
    require(!receiving_ends_.contains(end),
            "{}:{}: 'send' takes no 'to' here, since the 'receive' lines of '{}' say where its "
            "messages go",
            traffic_.name, line, traffic_.ends[end].name);
  }
  std::map<std::size_t, std::uint64_t> spare;  // receives, by the first end of a group
  for (Phase& each : traffic_.phases) {
    std::erase_if(each.work, [&](const Work& work) {
      return work.implied && receiving_ends_.contains(work.first_end);
    });
    for (const Work& work : each.work) spare[work.first_end] += work.receive ? work.count : 0;
    for (const Work& work : each.work) {
      if (work.receive || !takes_receive(work)) continue;
      const End& end = traffic_.ends[work.first_end];
      std::uint64_t& left = spare[peer_of(work.first_end)];
      require(
          work.count <= left || end.type != QpType::kRc || end.rnr_retries != kEndlessRnrRetries,
          "{}:{}: '{}' has {} receives left for these {} messages, and with rnr-retry=7 they "
          "would wait for ever",
          traffic_.name, work.line, traffic_.ends[peer_of(work.first_end)].name, left, work.count);
      left -= std::min(left, work.count);
    }
  }
}

}  // namespace hblsim::stress
