// Gaudi3's collective QPs, and how their work divides among their ports.
#include <algorithm>

#include "formats/patcher.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "testbench/traffic/parser.h"

namespace hblsim::stress {
namespace {

namespace patcher = formats::patcher;

constexpr std::uint32_t kMaxCollectives = 128;

std::vector<unsigned> read_ports(Statement& line, std::string_view key) {
  const auto text = line.text(key);
  if (!text) return {};
  return blame(key, [&] {
    std::vector<unsigned> ports = parse_indices("port", *text, formats::regs::kPorts);
    for (const unsigned port : ports) {
      if (std::ranges::count(ports, port) > 1)
        throw std::invalid_argument(fmt::format("port {} comes twice", port));
    }
    return ports;
  });
}

}  // namespace

void Parser::declare_collective(Statement& line) {
  require(traffic_.chip->chip == Chip::kGaudi3, "only gaudi3 has collective QPs");
  for (const char* key : {"port", "peer-port", "number", "peer-number"}) {
    require(!line.has(key, 1), "'collective' takes no '{}': it has ports=, and numbers itself",
            key);
    line.withhold(key);
  }
  declare_qp(line);
}

void Parser::add_collective(Statement& line, const End& near, const End& far) {
  const std::vector<unsigned> ports = read_ports(line, "ports");
  std::vector<unsigned> peer_ports = read_ports(line, "peer-ports");
  if (peer_ports.empty()) peer_ports = ports;
  require(!ports.empty(), "'collective' needs ports=, such as ports=0,1,2");
  require(peer_ports.size() == ports.size(), "peer-ports must name as many ports as ports does");
  const std::size_t lag = line.number("lag", 1, ports.size()).value_or(ports.size());
  require(ports.size() % lag == 0, "{} ports are no whole number of LAGs of {}", ports.size(), lag);
  const std::size_t ranks = ports.size() / lag;
  const std::size_t first_rank = line.number("rank", 0, 0x1'0000 - ranks).value_or(0);

  const std::string name = near.name;
  groups_[name] = {traffic_.ends.size(), ports.size()};
  groups_[name + ".peer"] = {traffic_.ends.size() + 1, ports.size()};
  const std::array places{collectives_[near.card]++, collectives_[far.card]++};
  require(std::ranges::max(places) < kMaxCollectives, "a card has at most {} collective QPs",
          kMaxCollectives);
  for (std::size_t i = 0; i < 2 * ports.size(); ++i) {
    const std::size_t member = i / 2;
    End end = i % 2 == 0 ? near : far;
    end.name = fmt::format("{}[{}]{}", name, member, i % 2 == 0 ? "" : ".peer");
    end.port = (i % 2 == 0 ? ports : peer_ports)[member];
    end.member = Member{.id = bench::kFirstCollectiveQp + places[i % 2],
                        .lag_index = static_cast<std::uint8_t>(member % lag),
                        .last_in_lag = member % lag + 1 == lag,
                        .rank = static_cast<std::uint16_t>(first_rank + member / lag),
                        .last_rank = member / lag + 1 == ranks};
    end.options.number = patcher::qpn_on(end.port, end.member->id);
    bench::PortOptions& port = port_at(end.card, end.port).options;
    port.collective_qps = std::max(port.collective_qps, places[i % 2] + 1);
    port.max_entries = std::max(port.max_entries, end.options.entries);
    traffic_.ends.push_back(std::move(end));
  }
}

// This is written apart from the model's arithmetic, so that stress compares the two.
std::vector<Split::Slice> Parser::slices_of(const Split& cut, std::size_t first_end,
                                            std::size_t qps) const {
  std::vector<Split::Slice> slices;
  for (std::size_t i = 0; i < qps; ++i) {
    const End& end = traffic_.ends[first_end + 2 * i];
    const Member member = end.member.value_or(Member{});
    std::uint64_t place = cut.ignore_lag ? 0 : member.lag_index;
    for (std::size_t other = 0; other < qps && cut.ignore_lag; ++other)
      place += traffic_.ends[first_end + 2 * other].port < end.port ? 1 : 0;

    Split::Slice slice{place * cut.port_size, cut.port_size};
    if (!cut.ignore_rank) slice.first += std::uint64_t{member.rank} * cut.rank_stride;
    if (member.last_in_lag) slice.units += cut.port_residue;
    if (member.last_in_lag && member.last_rank) slice.units += cut.rank_residue;
    slices.push_back(slice);
  }
  return slices;
}

void Parser::read_split(Statement& line, Work& work) const {
  bench::WorkRequest& request = work.request;
  const bool halves = line.verb() == "rendezvous";
  const bool widening = request.reduction && widens(request.reduction->type);
  const auto lacks = [](bool used, const char* what) {
    require(!used, "work for a collective QP cannot have {}", what);
  };
  lacks(request.opcode != formats::opcode::kWrite || !request.inline_data.empty(),
        "stride or inline");
  lacks(!work.patches.empty(), "swqe[..] or rwqe[..]: the patcher writes its entries");
  lacks(work.batch != 1 || !work.rings, "batch or no-doorbell: it rings no doorbell");
  lacks(work.poisson, "poisson");
  lacks(request.down_convert != formats::reduction::DownConvert::kNone, "narrow");
  lacks(widening && !halves, "a widened type, except in a rendezvous");
  lacks(halves && (request.remote_cqe || request.local_tag != 0),
        "tag or remote-cqe in a rendezvous, whose receive has no tag and signals twice");

  const std::uint32_t element = request.reduction ? element_bytes(request.reduction->type) : 0;
  Split cut{.unit_bytes = std::max(element, 1U)};
  line.read("unit", cut.unit_bytes, 1, 256);
  const bool is_element = element != 0 ? cut.unit_bytes == element : 4 % cut.unit_bytes == 0;
  require(is_element || cut.unit_bytes == 128 || (cut.unit_bytes == 256 && !widening),
          "unit takes {}, 128{}", element != 0 ? std::to_string(element) : "1, 2, 4",
          widening ? "" : " or 256");
  const auto in_units = [&](const char* key, std::uint64_t bytes, std::uint64_t most) {
    require(bytes % cut.unit_bytes == 0, "{} must be a multiple of the unit, {}", key,
            cut.unit_bytes);
    require(bytes / cut.unit_bytes <= most, "{} takes at most {} units; choose a larger unit=", key,
            most);
    return static_cast<std::uint32_t>(bytes / cut.unit_bytes);
  };
  const auto read_units = [&](const char* key, std::uint64_t otherwise, formats::Field field) {
    return in_units(key, line.number(key, 0, kMaxBufferBytes).value_or(otherwise), field.mask());
  };
  const End& last = traffic_.ends[work.first_end + 2 * (work.qps - 1)];
  const std::uint32_t lag = last.member.value_or(Member{}).lag_index + 1;
  const std::uint32_t units = in_units("size", request.size, lag * patcher::kPortSize.mask());
  require(units >= lag, "size must give each of a LAG's {} ports at least one unit", lag);
  cut.port_size = units / lag;
  cut.port_residue = units % lag;
  cut.rank_stride = read_units("rank-stride", request.size, patcher::kRankStride);
  cut.rank_residue = read_units("rank-residue", 0, patcher::kRankResidue);
  cut.ignore_rank = line.flag("ignore-rank");
  cut.ignore_lag = line.flag("ignore-lag");
  lacks(cut.ignore_lag && cut.port_residue + cut.rank_residue != 0, "a residue with ignore-lag");

  // From here the size is that of all that is touched, at either end.
  std::uint64_t extent = 0;
  for (const std::size_t side : {work.first_end, peer_of(work.first_end)}) {
    for (const Split::Slice& slice : slices_of(cut, side, work.qps))
      extent = std::max(extent, (slice.first + slice.units) * cut.unit_bytes);
  }
  require(extent <= kMaxBufferBytes, "the ranks' parts reach beyond 1 GiB");
  request.size = static_cast<std::uint32_t>(extent);
  work.split = std::move(cut);
}

}  // namespace hblsim::stress
