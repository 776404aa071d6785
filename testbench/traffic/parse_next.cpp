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

constexpr std::uint64_t kMaxWord = ~std::uint64_t{0};

bool takes_receive(const Work& work) {
  const Opcode opcode = work.verbs.opcode;
  return opcode == Opcode::kWriteImmediate || opcode == Opcode::kSend ||
         opcode == Opcode::kSendImmediate;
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
    const std::size_t bit =
        choose(key, item, {"local-write", "remote-write", "remote-read", "remote-atomic", "none"});
    rights = static_cast<std::uint8_t>((rights | 1U << bit) & kAllRights);
  }
}

std::uint32_t Parser::read_key(Statement& line, std::string_view key, std::uint32_t right) const {
  const auto text = line.text(key);
  if (!text) return right;
  if (!buffers_.contains(*text) && lower_case(*text) == "wrong") return right ^ 1;
  return traffic_.buffers[blame(key, [&] { return buffer_named(*text); })].key;
}

void Parser::post_on_next(Statement& line, Work work) {
  const std::string_view verb = line.verb();
  const End& end = traffic_.ends[work.first_end];
  const End& peer = traffic_.ends[peer_of(work.first_end)];
  const bool atomic = verb == "fetch-add" || verb == "compare-swap";
  bench::WorkRequest& request = work.request;
  VerbsWork& verbs = work.verbs;
  request.size = atomic ? 8 : 8192;
  if (!work.receive) read_operation(line, work);
  if (!atomic) line.read("size", request.size, 0, kMaxBufferBytes);

  work.overruns = line.flag("overrun");
  work.room = kMaxBufferBytes;
  const auto place = [&](std::string_view key, const End& owner) {
    const Place found = read_place(line, key, owner, request.size, work);
    work.room = std::min(work.room, found.room);
    return found;
  };
  const bool lands_here = work.receive || verb == "read";
  if ((verbs.flags & hw::send_flag::kInline) == 0) {
    const Place local = place(atomic ? "result" : (lands_here ? "to" : "from"), end);
    request.local = local.address;
    verbs.lkey = read_key(line, "lkey", local.key);
    line.read("sges", verbs.sges, 1, hw::kMaxSges);
  }
  if (!work.receive && verb != "send") {
    const Place remote = place(lands_here ? "from" : "to", peer);
    request.remote = remote.address;
    verbs.rkey = read_key(line, "rkey", remote.key);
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
      const Place to = place("to", peer);
      receive.request.local = to.address;
      receive.request.size = request.size;
      receive.verbs.lkey = to.key;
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
      require(work.count <= left || end.rnr_retries != kEndlessRnrRetries,
              "{}:{}: '{}' has {} receives left for these {} messages, and with rnr-retry=7 they "
              "would wait for ever",
              traffic_.name, work.line, traffic_.ends[peer_of(work.first_end)].name, left,
              work.count);
      left -= std::min(left, work.count);
    }
  }
}

}  // namespace hblsim::stress
