// The lines that post work.
#include <algorithm>
#include <bit>
#include <utility>

#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/gaudi/chip_rules.h"
#include "testbench/traffic/parser.h"

namespace hblsim::stress {
namespace {

namespace opcode = formats::opcode;
namespace reduction = formats::reduction;
namespace wq_type = formats::wq_type;

constexpr std::uint64_t kMaxCount = 1'000'000'000;
constexpr std::uint64_t kMaxWord = 0xFFFF'FFFF;

// "[FIRST:LAST]=VALUE" or "[BIT]=VALUE", after the entry's name.
Patch parse_patch(std::string_view word, bool receive, std::size_t entry_bytes) {
  const std::size_t open = word.find('[');
  const std::size_t close = word.find("]=");
  if (close == std::string_view::npos) {
    throw std::invalid_argument("write it as swqe[BIT]=VALUE or swqe[FIRST:LAST]=VALUE");
  }
  const std::vector<std::string_view> bits = split(word.substr(open + 1, close - open - 1), ':');
  const std::size_t limit = 8 * entry_bytes;
  const unsigned first = parse_index("bit", bits.front(), limit);
  const unsigned last = parse_index("bit", bits.back(), limit);
  if (bits.size() > 2 || last < first || last / 8 - first / 8 >= 8) {
    throw std::invalid_argument("the bits must run upwards, within eight bytes");
  }
  const Patch patch{receive, {first, last - first + 1}, parse_whole(word.substr(close + 2))};
  if (patch.value > patch.field.mask()) throw std::invalid_argument("the value does not fit");
  return patch;
}

void read_patches(Statement& line, Work& work, bool on_next) {
  for (const bool receive : {false, true}) {
    // On next, a line writes one kind of entry.
    if (on_next && receive != work.receive) continue;
    const std::size_t gaudi_bytes = receive ? formats::rwqe::kBytes : formats::swqe::kWideBytes;
    const std::size_t bytes = on_next ? sizeof(formats::next::SendWqe) : gaudi_bytes;
    for (const std::string_view word : line.take_starting(receive ? "rwqe[" : "swqe[")) {
      work.patches.push_back(blame(word, [&] { return parse_patch(word, receive, bytes); }));
    }
  }
}

template <class T>
void read_list(Statement& line, std::string_view key, std::array<T, 4>& values) {
  const auto text = line.text(key);
  if (!text) return;
  blame(key, [&] {
    const std::vector<std::string_view> items = split(*text, ',');
    if (items.size() > values.size()) throw std::invalid_argument("there are four dimensions");
    for (std::size_t k = 0; k < items.size(); ++k) {
      const std::uint64_t value = parse_whole(items[k], Unit::kBytes);
      values[k] = static_cast<T>(value);
      if (values[k] != value) throw std::invalid_argument(fmt::format("{} is too large", value));
    }
  });
}

void read_shape(Statement& line, const End& end, bench::WorkRequest& request) {
  if (const auto kind = line.choice("stride", {"local", "both", "dual"})) {
    request.opcode = std::array{opcode::kLocalStride, opcode::kStride, opcode::kDualStride}[*kind];
    line.read("run", request.stride.run_bytes, 0, kMaxWord);
    read_list(line, "strides", request.stride.strides);
    read_list(line, "counts", request.stride.counts);
  }
  if (!line.flag("inline")) return;
  request.size = end.options.wide_entries ? 48 : 16;
  request.inline_data = inline_bytes(request.local_tag, request.size);
}

// The bytes from a walk's first to its last, over dimensions [first, last).
std::uint64_t extent(const StrideShape& shape, std::uint64_t size, unsigned first, unsigned last) {
  std::uint64_t bytes = shape.run_bytes;
  std::uint64_t runs = shape.run_bytes == 0 ? 1 : (size + shape.run_bytes - 1) / shape.run_bytes;
  for (unsigned k = first; k < last && runs > 1; ++k) {
    const std::uint64_t count = std::max<std::uint64_t>(shape.counts[k], 1);
    bytes += (std::min(count, runs) - 1) * shape.strides[k];
    runs = (runs + count - 1) / count;
  }
  return bytes;
}

}  // namespace

void Parser::read_pacing(Statement& line, Work& work) const {
  line.read("count", work.count, work.receive ? 0 : 1, kMaxCount);
  line.read("step", work.step, 0, kMaxBufferBytes);
  work.at = line.duration("at").value_or(Time{0});
  work.every = line.duration("every").value_or(Time{0});
  require(work.count == 0 || work.every <= Time{std::chrono::hours(100)} / work.count,
          "count times every may be at most 100 hours");
  work.poisson = line.flag("poisson");
  if (work.receive) return;
  line.read("batch", work.batch, 1, kMaxCount);
  work.rings = !line.flag("no-doorbell");
  line.read("cqe-every", work.cqe_every, 1, kMaxCount);
  work.request.cqe = !line.flag("no-cqe");
}

void Parser::read_arithmetic(Statement& line, bench::WorkRequest& request) const {
  if (const auto operation = line.choice("reduce", {"add", "subtract", "min", "max", "convert"})) {
    const std::size_t type =
        line.choice("type", {"int8", "int16", "int32", "uint8", "uint16", "uint32", "bf16", "fp32",
                             "fp16", "fp16-widened", "bf16-widened"})
            .value_or(7);
    require(*operation < 4 || traffic_.chip->chip != Chip::kGaudi2, "gaudi2 has no reduce=convert");
    request.reduction = {static_cast<reduction::Type>(type < 9 ? type : type + 3),
                         static_cast<reduction::Operation>(*operation < 4 ? *operation : 7),
                         reduction::Rounding::kNearestEven};
    line.read("rounding", request.reduction->rounding, {"nearest", "zero", "up", "down"});
  }
  if (const auto format = line.choice("narrow", {"fp16", "bf16"})) {
    require(traffic_.chip->chip != Chip::kGaudi2, "gaudi2 has no down-conversion");
    request.down_convert = static_cast<reduction::DownConvert>(*format + 2);
  }
}

Parser::Place Parser::read_place(Statement& line, std::string_view key, const End& owner,
                                 std::uint64_t bytes, const Work& work) {
  const std::vector<std::string_view> parts = split(line.text(key).value_or("host"), '+');
  require(parts.size() <= 2, "{} takes BUFFER or BUFFER+OFFSET", key);
  const std::uint64_t offset =
      parts.size() == 1 ? 0 : blame(key, [&] { return parse_whole(parts[1], Unit::kBytes); });
  require(offset <= kMaxBufferBytes && offset + bytes <= kMaxBufferBytes,
          "{}: a buffer holds at most 1 GiB", key);

  // A kind of memory stands for a buffer that grows to fit all the lines that use it.
  const Statement::Names kinds{"host", "huge", "device"};
  std::string name(parts[0]);
  const auto kind = std::ranges::find(kinds, buffers_.contains(name) ? name : lower_case(name));
  if (kind != kinds.end()) {
    name = fmt::format("{}={} on card {}, ASID {}", key, *kind, owner.card, owner.options.asid);
    if (!buffers_.contains(name)) {
      const auto memory = static_cast<Memory>(kind - kinds.begin());
      add_buffer({.name = name,
                  .card = owner.card,
                  .asid = owner.options.asid,
                  .memory = memory,
                  .unread = key == "to",
                  .bytes = 1},
                 std::nullopt);
    }
    const std::uint64_t messages = std::max<std::uint64_t>(work.count * work.qps, 1);
    const std::uint64_t wanted_room = std::min(messages - 1, kMaxBufferBytes) * work.step;
    Buffer& grown = traffic_.buffers[buffers_[name]];
    grown.bytes = std::max(grown.bytes, std::min(offset + bytes + wanted_room, kMaxBufferBytes));
    grown.unread &= bytes > sizeof(std::uint64_t);  // an atomic reads its target
  }

  const Buffer& buffer = traffic_.buffers[buffer_named(name)];
  require(buffer.card == owner.card && buffer.asid == owner.options.asid,
          "{}: buffer '{}' is on card {} with ASID {}, but QP '{}' is on card {} with ASID {}", key,
          name, buffer.card, buffer.asid, owner.name, owner.card, owner.options.asid);
  if (work.overruns && offset < buffer.bytes) bytes = std::min(bytes, buffer.bytes - offset);
  require(offset + bytes <= buffer.bytes, "{}: {} bytes at offset {} do not fit the {} of '{}'",
          key, bytes, offset, buffer.bytes, name);
  return {buffer.address + offset, buffer.bytes - offset - bytes, buffer.key};
}

void Parser::read_places(Statement& line, Work& work, const End& source, const End& target) {
  bench::WorkRequest& request = work.request;
  std::uint64_t read = request.size;
  std::uint64_t written = request.opcode == opcode::kFetchAdd ? 4 : request.size;
  if (request.down_convert != reduction::DownConvert::kNone) written /= 2;
  if (request.opcode == opcode::kDualStride) {
    written = extent(request.stride, written, 2, 4);
    read = extent(request.stride, read, 0, 2);
  } else if (request.opcode == opcode::kStride || request.opcode == opcode::kLocalStride) {
    if (request.opcode == opcode::kStride) written = extent(request.stride, written, 0, 4);
    read = extent(request.stride, read, 0, 4);
  }
  if (request.reduction && request.reduction->type >= reduction::Type::kFp16ToFp32) written *= 2;

  const Place to = read_place(line, "to", target, written, work);
  request.remote = to.address;
  work.room = to.room;
  if (request.opcode == opcode::kFetchAdd || !request.inline_data.empty()) return;
  const Place from = read_place(line, "from", source, read, work);
  request.local = from.address;
  work.room = std::min(to.room, from.room);
}

void Parser::add_work(Work work, bool planted) {
  if (planted) {
    for (std::size_t i = 0; i < work.qps; ++i) traffic_.ends[work.first_end + 2 * i].planted = true;
  }
  const std::size_t far = work.first_end | 1;
  require(!traffic_.ends[far].planted || !fed_ends_.contains(far),
          "'{}' cannot both post work of its own and serve its peer's", traffic_.ends[far].name);
  if (work.split) work.split->slices = slices_of(*work.split, work.first_end, work.qps);
  phase(false).work.push_back(std::move(work));
}

void Parser::post(Statement& line) {
  const std::string_view verb = line.verb();
  const Group group = group_named(line);
  const End& end = traffic_.ends[group.first_end];
  const End& peer = traffic_.ends[peer_of(group.first_end)];
  const bool planted = end.options.wq_type != wq_type::kWrite;
  const bool asks_peer = verb == "read" || verb == "rendezvous";
  require(!end.member || (!planted && (asks_peer || verb == "write")),
          "a collective QP takes only write, read and rendezvous, and not at an end that serves");

  Work work{.line = line.line(),
            .first_end = group.first_end,
            .qps = group.qps,
            .receive = verb == "receive"};
  bench::WorkRequest& request = work.request;
  read_pacing(line, work);
  line.read("tag", request.local_tag, 0, kMaxWord);
  read_patches(line, work, traffic_.on_next());
  if (traffic_.on_next()) return post_on_next(line, std::move(work));

  request.remote_tag = ~request.local_tag;
  request.remote_cqe = line.flag("remote-cqe");
  request.ack_request = line.flag("ack");
  line.read("sync", request.local_sync, 0, 8191);
  line.read("remote-sync", request.remote_sync, 0, 8191);

  if (verb == "nop") {
    request.opcode = opcode::kNop;
    return add_work(std::move(work), planted);
  }
  if (verb == "fetch-add") {
    request.opcode = opcode::kFetchAdd;
    request.ack_request = true;
    const std::uint64_t addend = line.number("add", 0, 255).value_or(1);
    request.remote_tag =
        static_cast<std::uint32_t>(line.number("bits", 1, 32).value_or(32) << 8 | addend);
  } else {
    request.size = 8192;
    line.read("size", request.size, 0, kMaxBufferBytes);
    read_arithmetic(line, request);
    if (verb == "write") read_shape(line, end, request);
    if (end.member) read_split(line, work);
  }
  read_places(line, work, asks_peer ? peer : end, asks_peer ? end : peer);
  if (!asks_peer) return add_work(std::move(work), planted);

  const unsigned serving_type = verb == "read" ? wq_type::kRead : wq_type::kRendezvous;
  if (peer.options.wq_type == serving_type) {
    require(std::has_single_bit(peer.options.entries), "'{}' needs a power of two for peer-entries",
            verb);
    fed_ends_.insert(peer_of(group.first_end));
  }
  if (verb == "read") {
    request.opcode = opcode::kReadRendezvous;
    return add_work(std::move(work), planted);
  }

  // The sender posts the half that says what to send, and the receiver the half that says where to.
  Work sent = work;
  sent.first_end = peer_of(work.first_end);
  sent.at = line.duration("sender-at").value_or(work.at);
  sent.request.remote = 0;
  sent.patches.clear();
  if (work.split && request.reduction && widens(request.reduction->type))
    work.split->unit_bytes *= 2;
  const ChipRules& rules = ChipRules::of(traffic_.chip->chip, traffic_.legacy_checks);
  request = {.opcode = opcode::kWriteRendezvous,
             .remote = request.remote,
             .size = rules.write_rendezvous_bytes(end.options.wide_entries),
             .cqe = request.cqe,
             .local_tag = request.local_tag,
             .remote_cqe = request.remote_cqe,
             .remote_tag = request.remote_tag,
             .remote_sync = request.remote_sync};
  add_work(std::move(work), planted);
  if (peer.options.wq_type == serving_type) add_work(std::move(sent), false);
}

}  // namespace hblsim::stress
