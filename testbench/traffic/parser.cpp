#include "testbench/traffic/parser.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "congestion/choice.h"
#include "sim/config/chip_named.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/fabric/fault.h"

namespace hblsim::stress {
namespace {

namespace regs = formats::regs;

const Statement::Names kMemories{"host", "huge", "device"};
const Statement::Names kWorkVerbs{"write",        "nop",  "read",    "rendezvous", "fetch-add",
                                  "compare-swap", "send", "receive", "bind",       "unbind"};
const Statement::Names kPreambleVerbs{"chip", "seed", "set", "fault"};

// The statements and keys that one family of chips has, and the other lacks. "VERB KEY" is a key of
// that statement alone.
const Statement::Names kOnlyGaudi{
    "nop",       "rendezvous", "wide",          "window", "key",
    "peer-type", "secured",    "wrong-key",     "basic",  "no-index-checks",
    "cq asid",   "disabled",   "doorbell asid", "absent", "remote-cqe",
    "ack",       "sync",       "remote-sync",   "reduce", "narrow",
    "stride",    "bits",       "plain"};
const Statement::Names kOnlyNext{
    "send",      "receive", "compare-swap", "deregister", "rights", "peer-rights", "rnr-retry",
    "rnr-timer", "reads",   "imm",          "fence",      "sges",   "lkey",        "rkey",
    "result",    "overrun", "mw",           "bind",       "unbind", "reregister",  "resize",
    "service",   "answers", "hop-limit",    "group"};

bool among(const Statement::Names& names, std::string_view word) {
  return std::ranges::find(names, word) != names.end();
}

std::string new_name(Statement& line) {
  const std::string_view name = line.subject("a name");
  if (name.find_first_of("=+.") == std::string_view::npos && !among(kMemories, name)) {
    return std::string(name);
  }
  throw std::invalid_argument(fmt::format(
      "'{}' cannot be a name: a name comes first, has no '=', '+' or '.', and is no kind of memory",
      name));
}

}  // namespace

Preamble Preamble::parse(std::string_view text, std::string_view name) {
  Preamble preamble;
  Statement::for_each(text, name, [&](Statement& line) {
    if (!among(kPreambleVerbs, line.verb())) return line.skip_rest();
    const std::string value(line.subject("a value"));
    if (line.verb() == "chip") {
      chip_named(value);
      preamble.chip = value;
    } else if (line.verb() == "seed") {
      parse_whole(value);
      preamble.seed = value;
    } else if (line.verb() == "fault") {
      preamble.faults.push_back(Fault::parse(value).spec);
    } else {
      preamble.settings.push_back(value);
    }
  });
  return preamble;
}

Traffic Traffic::parse(std::string_view text, std::string_view name, const ChipFacts& chip,
                       bool legacy_checks) {
  Parser parser(name, chip, legacy_checks);
  Statement::for_each(text, name, [&](Statement& line) { parser.take(line); });
  return parser.finish();
}

Parser::Parser(std::string_view name, const ChipFacts& chip, bool legacy_checks)
    : traffic_{.name = std::string(name),
               .chip = &chip,
               .legacy_checks = legacy_checks,
               .phases = {{}}} {}

void Parser::take(Statement& line) {
  const std::string_view verb = line.verb();
  if (among(kPreambleVerbs, verb)) return line.skip_rest();
  refuse_other_chips_words(line);
  if (among(kWorkVerbs, verb)) return post(line);
  if (verb == "buffer") return declare_buffer(line);
  if (verb == "port") return declare_port(line);
  if (verb == "qp") return declare_qp(line);
  if (verb == "collective") return declare_collective(line);
  if (verb == "cq") return set_up_cq(line);
  if (verb == "map") return remap(line);
  if (verb == "doorbell") return ring(line);
  if (verb == "mw") return declare_window(line, new_name(line));
  if (verb == "reregister") return reregister(line);
  if (verb == "resize") return resize(line);
  if (verb == "wait") {
    phase(true);
  } else if (verb == "invalidate") {
    const std::size_t buffer = buffer_named(line.subject("a buffer"));
    phase(false).invalidations.push_back({buffer, line.duration("at").value_or(Time{0})});
  } else if (verb == "deregister") {
    const std::size_t buffer = buffer_named(line.subject("a buffer"));
    phase(true).deregistered.push_back(buffer);
  } else if (verb == "back-pressure") {
    traffic_.back_pressure = parse_share(line.subject("a share, such as 20%"));
    require(traffic_.back_pressure <= 0.9, "back-pressure takes at most 90%");
  } else if (verb == "exercise") {
    const Statement::Names blocks{"qp_context", "wqe_fetch", "mmu", "cq_writer"};
    Exercise exercise{std::string(blocks[choose("block", line.subject("a block"), blocks)])};
    require(std::ranges::count(traffic_.exercises, exercise.block, &Exercise::block) == 0,
            "{} has an exercise already", exercise.block);
    line.read("count", exercise.requests, 1, 1'000'000'000);
    traffic_.exercises.push_back(exercise);
  } else if (verb == "host-pages") {
    require(traffic_.buffers.empty(), "'host-pages' must come before any buffer or work");
    traffic_.pages_64k = choose("page size", line.subject("a size"), {"4kib", "64kib"}) == 1;
  } else {
    Statement::Names all{"buffer",     "port",     "qp",         "cq",         "map",
                         "doorbell",   "wait",     "invalidate", "host-pages", "back-pressure",
                         "deregister", "exercise", "collective", "mw",         "reregister",
                         "resize"};
    all.insert(all.end(), kWorkVerbs.begin(), kWorkVerbs.end());
    all.insert(all.end(), kPreambleVerbs.begin(), kPreambleVerbs.end());
    choose("statement", verb, all);  // throws
  }
}

void Parser::refuse_other_chips_words(Statement& line) const {
  const bool on_next = traffic_.on_next();
  // A name may be any word.
  const std::size_t names = line.verb() == "port" || line.verb() == "cq" ? 0 : 1;
  for (const std::string_view words : on_next ? kOnlyGaudi : kOnlyNext) {
    const std::size_t space = words.find(' ');
    if (space != std::string_view::npos && words.substr(0, space) != line.verb()) continue;
    const std::string_view word = words.substr(space + 1);
    require(line.verb() != word && !line.has(word, names), "{} has no '{}' {}; only {}",
            traffic_.chip->name, word,
            line.verb() == word ? "statement" : fmt::format("in '{}'", line.verb()),
            on_next ? "a Gaudi has" : "next has");
    line.withhold(word);
  }
}

Traffic Parser::finish() {
  blame(traffic_.name, [&] { check_overlaps(); });
  if (traffic_.on_next()) {
    settle_receives();
    return std::move(traffic_);
  }
  for (PortPlan& port : traffic_.ports) {
    bench::PortOptions& options = port.options;
    options.wq_address =
        slot_address(*traffic_.chip, options.wq_memory, kBufferSlots + port.number);
    require(options.collective_qps == 0 || options.qps <= bench::kFirstCollectiveQp,
            "{}: card={} port={} has collective QPs, so the others' numbers must be below {}",
            traffic_.name, port.card, port.number, bench::kFirstCollectiveQp);
    require(std::uint64_t{options.rings()} * options.max_entries <= 1 << 24,
            "{}: card={} port={}: {} QP numbers with rings of {} entries need more than 1 GiB",
            traffic_.name, port.card, port.number, options.rings(), options.max_entries);
  }
  return std::move(traffic_);
}

Phase& Parser::phase(bool after_quiet) {
  const Phase& last = traffic_.phases.back();
  if (last.doorbell || (after_quiet && !last.work.empty())) traffic_.phases.emplace_back();
  return traffic_.phases.back();
}

void Parser::declare_buffer(Statement& line) {
  Buffer buffer{.name = new_name(line), .bytes = 64 << 10};
  require(!buffers_.contains(buffer.name), "there is a buffer '{}' already", buffer.name);
  require(!window_keys_.contains(buffer.name), "there is a window '{}' already", buffer.name);
  line.read("card", buffer.card, 0, kMaxCards - 1);
  line.read("asid", buffer.asid, 1, kMaxAsid);
  line.read("memory", buffer.memory, kMemories);
  line.read("size", buffer.bytes, 1, kMaxBufferBytes);
  line.read("access", buffer.access, {"read-write", "read-only", "none", "malformed"});
  buffer.zeros = line.flag("zeros");
  read_rights(line, "rights", buffer.rights);
  add_buffer(std::move(buffer), line.number("address", 1, ~kMaxBufferBytes));
}

std::size_t Parser::add_buffer(Buffer buffer, std::optional<std::uint64_t> address) {
  const ChipFacts& chip = *traffic_.chip;
  const bool device = buffer.memory == Memory::kDevice;
  const formats::PageTableLayout& tables =
      device ? chip.device_tables
             : (traffic_.pages_64k ? formats::kHostTables64K : formats::kHostTables4K);
  buffer.page_bytes = tables.page_bytes(tables.hops - (buffer.memory == Memory::kHugeHost ? 2 : 1));

  if (!address) {
    const unsigned slot = slots_taken_[{buffer.card, buffer.asid}]++;
    require(slot < kBufferSlots, "an address space takes at most {} buffers", kBufferSlots);
    address = slot_address(chip, buffer.memory, slot);
  }
  buffer.address = *address;
  buffer.skew = (buffer.address - (device ? chip.device_virtual.base : 0)) % buffer.page_bytes;
  const std::uint64_t reserved = slot_address(chip, buffer.memory, kBufferSlots);
  for (const std::uint64_t edge : {buffer.address, buffer.address + buffer.bytes - 1}) {
    require(chip.device_virtual.contains(edge) == device && !chip.sram.contains(edge),
            "device buffers, and no others, lie from {:#x} up to {:#x}", chip.device_virtual.base,
            chip.device_virtual.end());
    require(edge - reserved >= 2 * regs::kPorts * kSlotBytes,
            "the addresses from {:#x} up to {:#x} are kept for queues", reserved,
            reserved + 2 * regs::kPorts * kSlotBytes);
  }
  require(traffic_.windows.empty() || traffic_.buffers.size() + 1 < kFirstWindowEntry,
          "a file with windows takes fewer than {} buffers", kFirstWindowEntry);
  buffer.key = static_cast<std::uint32_t>((traffic_.buffers.size() + 1) << 8 | 0x5A);
  buffers_[buffer.name] = traffic_.buffers.size();
  traffic_.buffers.push_back(std::move(buffer));
  return traffic_.buffers.size() - 1;
}

void Parser::check_overlaps() const {
  // A huge page's malformed entry stands in the table above, and so covers more.
  const auto pages = [](const Buffer& buffer) {
    const std::uint64_t end = buffer.page_address(buffer.pages());
    const bool wider = buffer.memory == Memory::kHugeHost && buffer.access == Access::kMalformed;
    const std::uint64_t mask = wider ? 0xFFFF'FFFF : 0;
    return std::pair{buffer.page_address(0) & ~mask, (end - 1) | mask};
  };
  for (const Buffer& a : traffic_.buffers) {
    for (const Buffer& b : traffic_.buffers) {
      require(&a >= &b || a.card != b.card || a.asid != b.asid ||
                  pages(a).second < pages(b).first || pages(b).second < pages(a).first,
              "buffers '{}' and '{}' share a page", a.name, b.name);
    }
  }
}

std::size_t Parser::buffer_named(std::string_view name) const {
  if (const auto found = buffers_.find(name); found != buffers_.end()) return found->second;
  throw std::invalid_argument(fmt::format("no buffer '{}' is declared above", name));
}

Parser::Group Parser::group_named(Statement& line) const {
  const std::string_view name = line.subject("a QP");
  if (const auto found = groups_.find(name); found != groups_.end()) return found->second;
  throw std::invalid_argument(fmt::format("no QP '{}' is declared above", name));
}

PortPlan& Parser::port_at(unsigned card, unsigned number) {
  for (PortPlan& port : traffic_.ports) {
    if (port.card == card && port.number == number) return port;
  }
  return traffic_.ports.emplace_back(
      PortPlan{card, number, {.qps = 2, .max_entries = 16, .retry_limit = traffic_.max_retries()}});
}

PortPlan& Parser::read_port(Statement& line) {
  const auto card = static_cast<unsigned>(line.number("card", 0, kMaxCards - 1).value_or(0));
  return port_at(card, static_cast<unsigned>(line.number("port", 0, regs::kPorts - 1).value_or(0)));
}

void Parser::declare_port(Statement& line) {
  bench::PortOptions& options = read_port(line).options;
  line.read("wq-memory", options.wq_memory, kMemories);
  line.read("retries", options.retry_limit, 0, traffic_.max_retries());
  options.store_interval = line.duration("store").value_or(options.store_interval);
  options.advanced = !line.flag("basic");
  options.check_indices = !line.flag("no-index-checks");
}

void Parser::read_end(Statement& line, const std::string& prefix, End& end) const {
  bench::QpOptions& options = end.options;
  line.read(prefix + "card", end.card, 0, kMaxCards - 1);
  line.read(prefix + "port", end.port, 0, regs::kPorts - 1);
  line.read(prefix + "number", options.number, 1, regs::kQps - 1);
  line.read(prefix + "asid", options.asid, 1, kMaxAsid);
  line.read(prefix + "cq", options.cq, 2, regs::kCqs - 1);
  line.read(prefix + "entries", options.entries, 2, 32768);
  require(traffic_.chip->chip == Chip::kGaudi2 || std::has_single_bit(options.entries),
          "on {}, {}entries must be a power of two", traffic_.chip->name, prefix);
  read_rights(line, prefix + "rights", end.rights);
}

void Parser::declare_qp(Statement& line) {
  End near{.name = new_name(line), .options = {.entries = 64}};
  require(!groups_.contains(near.name), "there is a QP '{}' already", near.name);
  bench::QpOptions& options = near.options;
  read_end(line, "", near);
  options.wide_entries = line.flag("wide");
  const bool on_next = traffic_.on_next();
  if (on_next) options.mtu_bytes = 4096;
  line.read("mtu", options.mtu_bytes, 0, 0xFFFF'FFFF);
  require(std::has_single_bit(options.mtu_bytes) && options.mtu_bytes <= (on_next ? 4096 : 8192) &&
              options.mtu_bytes >= (on_next ? 256 : 1024),
          "on {}, mtu takes {}", traffic_.chip->name,
          on_next ? "256, 512, 1KiB, 2KiB or 4KiB" : "1KiB, 2KiB, 4KiB or 8KiB");
  line.read("rnr-retry", near.rnr_retries, 0, kEndlessRnrRetries);
  line.read("rnr-timer", near.rnr_timer, 0, 31);
  line.read("reads", near.max_reads, 0, formats::next::kMaxReadsAndAtomics);
  line.read("timeout", options.timeout, 0, 31);
  line.read("psn", options.first_psn, 0, 0xFF'FFFF);
  line.read("window", options.window, 1, 0xFF'FFFF);
  if (const auto dscp = line.number("dscp", 0, 63)) {
    const auto& of_priority = traffic_.chip->dscp;
    require(on_next || std::count(of_priority.begin() + 1, of_priority.end(), *dscp) != 0,
            "on {}, dscp takes {}, {} or {}", traffic_.chip->name, of_priority[1], of_priority[2],
            of_priority[3]);
    options.dscp = static_cast<std::uint8_t>(*dscp);
  }
  if (const auto text = line.text("cc")) {
    blame("cc", [&] {
      const congestion::Choice law{std::string(*text)};
      if (on_next) law.require_hardware_law();
      if (!law.is_none()) near.cc = *text;
    });
  }
  require(near.cc.empty() || options.window == 0, "window= does not go with cc=, which sets it");
  line.read("key", options.key, 0, 0xFFFF'FFFF);

  End far = near;
  far.card = near.card ^ 1;
  far.options.number = 0;
  read_end(line, "peer-", far);
  if (on_next) read_service(line, near, far);
  if (const auto type = line.choice("peer-type", {"write", "read-endpoint", "sender"})) {
    far.options.wq_type = static_cast<std::uint8_t>(*type + 1);
  }
  near.secured = line.flag("secured");
  near.wrong_key = line.flag("wrong-key");
  near.plain = line.flag("plain");
  require(!near.plain || traffic_.chip->chip == Chip::kGaudi3, "only gaudi3 has plain QPs");

  if (line.verb() == "collective") return add_collective(line, near, far);
  const std::size_t count = line.number("count", 1, regs::kQps - 1).value_or(1);
  const std::string name = near.name;
  groups_[name] = {traffic_.ends.size(), count};
  groups_[name + ".peer"] = {traffic_.ends.size() + 1, count};
  for (std::size_t i = 0; i < count; ++i) {
    near.name = count == 1 ? name : fmt::format("{}[{}]", name, i);
    far.name = near.name + ".peer";
    add_end(near);
    add_end(far);
    near.options.number = far.options.number = 0;
  }
}

void Parser::add_end(End end) {
  // On next, the ports of a card share one range of numbers.
  const bool on_next = traffic_.on_next();
  std::set<std::uint32_t>& taken = qpns_[{end.card, on_next ? 0 : end.port}];
  const std::string owner = on_next ? fmt::format("card={}", end.card)
                                    : fmt::format("card={} port={}", end.card, end.port);
  std::uint32_t& number = end.options.number;
  if (number == 0) number = taken.empty() ? 1 : *taken.rbegin() + 1;
  require(number < regs::kQps, "{} has no QP number left", owner);
  require(taken.insert(number).second, "{} has a QP {} already", owner, number);
  // It has no disabled CQs either.
  std::vector<CqPlan>& cqs = traffic_.phases.front().cqs;
  if (on_next && std::ranges::none_of(cqs, [&](const CqPlan& cq) {
        return cq.card == end.card && cq.port == end.port && cq.number == end.options.cq;
      })) {
    cqs.insert(cqs.begin(), {end.card, end.port, end.options.cq});
  }
  bench::PortOptions& port = port_at(end.card, end.port).options;
  port.qps = std::max(port.qps, number + 1);
  port.max_entries = std::max(port.max_entries, std::bit_ceil(end.options.entries));
  traffic_.ends.push_back(std::move(end));
}

void Parser::set_up_cq(Statement& line) {
  const PortPlan& port = read_port(line);
  CqPlan cq{port.card, port.number, bench::Port::kCq, 0, {}};
  line.read("number", cq.number, 2, regs::kCqs - 1);
  line.read("asid", cq.asid, 0, kMaxAsid);
  line.read("entries", cq.options.entries, 4, 8192);
  require(std::has_single_bit(cq.options.entries), "a CQ's entries must be a power of two");
  cq.options.enabled = !line.flag("disabled");
  cq.options.lag = line.duration("lag");
  cq.options.address =
      slot_address(*traffic_.chip, Memory::kHost, kBufferSlots + regs::kPorts + cq.port) +
      (std::uint64_t{cq.number} << 20);
  phase(true).cqs.push_back(cq);
}

void Parser::remap(Statement& line) {
  Remap change{.buffer = buffer_named(line.subject("a buffer"))};
  const Buffer& buffer = traffic_.buffers[change.buffer];
  require(buffer.access != Access::kMalformed, "a malformed buffer cannot be mapped again");
  const auto page = line.number("page", 0, buffer.pages() - 1);
  change.first_page = page.value_or(0);
  change.pages = page ? 1 : buffer.pages();
  line.read("access", change.access, {"read-write", "read-only", "none"});
  line.read("invalidate", change.invalidation, {"pages", "edges", "all"});
  phase(true).remaps.push_back(change);
}

void Parser::ring(Statement& line) {
  const std::size_t end = group_named(line).first_end;
  Doorbell doorbell{.line = line.line(), .end = end, .asid = traffic_.ends[end].options.asid};
  line.read("pi", doorbell.pi, 0, formats::doorbell::kPi.mask());
  line.read("absent", doorbell.absent_qpn, 0, formats::doorbell::kQpn.mask());
  line.read("asid", doorbell.asid, 1, kMaxAsid);
  phase(true).doorbell = doorbell;
}

}  // namespace hblsim::stress
