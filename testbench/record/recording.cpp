#include "testbench/record/recording.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>

#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::record {
namespace {

constexpr std::string_view kMagic = "HBLSIMRC";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kBlockBytes = 256 << 10;
// Leaves room to add to it.
constexpr std::int64_t kLatestPs = kNever.count() / 4;

struct BlockHead {
  std::uint32_t number;
  std::uint32_t bytes;
  std::uint32_t crc;
};

static_assert(sizeof(RecordHead) == 40 && sizeof(BlockHead) == 12);

template <class T>
std::string_view chars_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Nothing for a cable that follows the parameters.
std::string print(const Topology::Wire& wire) {
  if (!wire.gbps && !wire.latency) return "";
  return fmt::format(" {} {}", wire.gbps ? fmt::format("{}", *wire.gbps) : "-",
                     wire.latency ? std::to_string(wire.latency->count()) : "-");
}

std::string print(const Header& header) {
  std::string text =
      fmt::format("release {}\nchip {}\nseed {}\n", header.release, header.chip, header.seed);
  const auto add = [&](const char* key, const std::vector<std::string>& values) {
    for (std::string value : values) {
      std::erase(value, '\n');
      text += fmt::format("{} {}\n", key, value);
    }
  };
  add("set", header.settings);
  add("fault", header.faults);
  add("rtl", header.rtl);
  if (header.back_pressure != 0)
    text += fmt::format("back-pressure {:.12f}\n", header.back_pressure);
  for (const Site& site : header.topology.sites) {
    text += fmt::format("card {} {}\n", site.module_id, site.external_ports);
  }
  for (const Topology::Cable& cable : header.topology.cables) {
    text += fmt::format("cable {} {} {} {}{}\n", cable.a.card, cable.a.port, cable.b.card,
                        cable.b.port, print(cable.wire));
  }
  add("named_switch", header.topology.switches);
  for (const Topology::Access& access : header.topology.accesses) {
    text += fmt::format("access {} {} {}{}\n", access.port.card, access.port.port, access.to,
                        print(access.wire));
  }
  for (const Topology::Trunk& trunk : header.topology.trunks) {
    text += fmt::format("trunk {} {}{}\n", trunk.a, trunk.b, print(trunk.wire));
  }
  return text + fmt::format("switch {}\n", header.topology.has_switch);
}

void parse_wiring(std::string_view key, std::string_view value, Topology& topology) {
  const std::vector<std::string_view> words = split(value, ' ');
  const auto cards = static_cast<unsigned>(topology.sites.size());
  const std::size_t switches = topology.switches.size();
  const auto port = [&](std::size_t at) {
    return PortId{parse_index("card", words[at], cards),
                  parse_index("port", words[at + 1], formats::regs::kPorts)};
  };
  const auto hub = [&](std::size_t at) { return parse_index("switch", words[at], switches); };
  const auto has_ends = [&](std::size_t n) { return words.size() == n || words.size() == n + 2; };
  const auto wire = [&](std::size_t at) {
    Topology::Wire given;
    if (words.size() == at) return given;
    if (words[at] != "-") given.gbps = Topology::Wire::parse_rate(words[at]);
    if (words[at + 1] != "-") given.latency = Time{parse_index("latency", words[at + 1], ~0U)};
    return given;
  };
  if (key == "card" && words.size() == 2 && cards < kMaxCards) {
    topology.sites.push_back({cards, parse_index("module", words[0], kMaxCards),
                              parse_index("port mask", words[1], 1U << formats::regs::kPorts)});
  } else if (key == "cable" && has_ends(4) && cards != 0) {
    topology.cables.push_back({port(0), port(2), wire(4)});
  } else if (key == "named_switch" && switches < Topology::kMaxSwitches) {
    topology.switches.emplace_back(value);
  } else if (key == "access" && has_ends(3) && cards != 0 && switches != 0) {
    topology.accesses.push_back({port(0), hub(2), wire(3)});
  } else if (key == "trunk" && has_ends(2) && switches != 0) {
    topology.trunks.push_back({hub(0), hub(1), wire(2)});
  } else if (key == "switch") {
    topology.has_switch = parse_bool(value);
  } else {
    throw std::invalid_argument(fmt::format("'{}' has no place in it", key));
  }
}

Header parse(std::string_view text) {
  Header header;
  for (const std::string_view line : split(trim(text), '\n')) {
    const std::string_view key = line.substr(0, line.find(' '));
    const std::string value(trim(line.substr(key.size())));
    if (key == "release") {
      header.release = value;
    } else if (key == "chip") {
      header.chip = value;
    } else if (key == "seed") {
      header.seed = value;
    } else if (key == "back-pressure") {
      header.back_pressure = parse_share(value);
    } else if (key == "set" || key == "fault" || key == "rtl") {
      (key == "set" ? header.settings : (key == "rtl" ? header.rtl : header.faults))
          .push_back(value);
    } else {
      parse_wiring(key, value, header.topology);
    }
  }
  if (header.topology.sites.empty()) throw std::invalid_argument("it names no card");
  return header;
}

}  // namespace

std::uint32_t crc(std::span<const std::uint8_t> data) {
  return crc32_gzip_refl(0, data.data(), data.size());
}

Writer::Writer(const std::filesystem::path& path, const Header& header)
    : file_(path), block_(print(header)) {
  file_.write(kMagic);
  file_.write(chars_of(kVersion));
  write_block();
}

void Writer::add(RecordHead head, std::span<const std::uint8_t> data) {
  head.data_bytes = static_cast<std::uint32_t>(data.size());
  block_ += chars_of(head);
  block_.append(reinterpret_cast<const char*>(data.data()), data.size());
  if (block_.size() >= kBlockBytes) write_block();
}

void Writer::write_block() {
  const BlockHead head{blocks_++, static_cast<std::uint32_t>(block_.size()),
                       crc({reinterpret_cast<const std::uint8_t*>(block_.data()), block_.size()})};
  file_.write(chars_of(head));
  file_.write(block_);
  block_.clear();
}

void Writer::close() {
  if (!block_.empty()) write_block();
  file_.close();
}

Reader::Reader(const std::filesystem::path& path) : path_(path) {
  std::error_code error;
  file_bytes_ = std::filesystem::file_size(path, error);
  if (!error) file_.open(path, std::ios::binary);
  if (!file_.is_open()) {
    refuse(error == std::errc::not_supported
               ? "a recording must be a regular file"
               : "cannot read it: " + (error ? error.message() : std::strerror(errno)));
  }
  start();
  while (next()) {
  }
  if (used_ != block_.size() || file_.peek() != EOF)
    refuse("it is damaged: bytes follow its last record");
  start();
}

void Reader::refuse(const std::string& why) const {
  throw std::invalid_argument(fmt::format("{}: {}", path_.string(), why));
}

void Reader::start() {
  std::string magic(kMagic.size(), '\0');
  std::uint32_t version = 0;
  file_.clear();
  file_.seekg(0).read(magic.data(), static_cast<std::streamsize>(magic.size()));
  file_.read(reinterpret_cast<char*>(&version), sizeof version);
  if (!file_ || magic != kMagic) refuse("it is not a recording of hblsim's");
  if (version != kVersion) {
    refuse(fmt::format("the recording has version {}, and this hblsim reads version {}", version,
                       kVersion));
  }
  blocks_ = 0;
  latest_ps_ = 0;
  ended_ = false;
  read_block();
  header_ = blame(path_.string() + ": its header is damaged", [&] {
    return parse({reinterpret_cast<const char*>(block_.data()), block_.size()});
  });
  used_ = block_.size();
}

void Reader::read_block() {
  const auto offset = static_cast<std::uint64_t>(file_.tellg());
  BlockHead head{};
  file_.read(reinterpret_cast<char*>(&head), sizeof head);
  if (!file_ || offset + sizeof head + head.bytes > file_bytes_) {
    refuse(fmt::format(
        "it is damaged: the block at byte {} is cut short; was hblsim killed, or the disk full?",
        offset));
  }
  block_.resize(head.bytes);
  file_.read(reinterpret_cast<char*>(block_.data()), head.bytes);
  if (!file_ || crc(block_) != head.crc)
    refuse(fmt::format("it is damaged: the block at byte {} fails its checksum", offset));
  if (head.number != blocks_++)
    refuse(fmt::format("it is damaged: the block at byte {} is out of place", offset));
  used_ = 0;
}

std::optional<Record> Reader::next() {
  if (ended_) return std::nullopt;
  if (used_ == block_.size()) read_block();
  RecordHead head{};
  const std::span<const std::uint8_t> rest = std::span(block_).subspan(used_);
  if (rest.size() >= sizeof head) std::memcpy(&head, rest.data(), sizeof head);
  if (head.kind < Kind::kRegisterWrite || head.kind > Kind::kEnd ||
      head.data_bytes > rest.size() - sizeof head || head.card >= header_.topology.sites.size() ||
      head.at_ps < latest_ps_ || head.at_ps > kLatestPs || head.delay_ps < 0 ||
      head.delay_ps > kLatestPs) {
    refuse(fmt::format("it is damaged: block {} holds an impossible record", blocks_ - 1));
  }
  const auto data = rest.subspan(sizeof head, head.data_bytes);
  used_ += sizeof head + data.size();
  latest_ps_ = head.at_ps;
  ended_ = head.kind == Kind::kEnd;
  return Record{head, {data.begin(), data.end()}};
}

}  // namespace hblsim::record
