// A traffic file, parsed: QPs, buffers and work that run with no program.
// docs/reference/testbench.md gives the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/next/registers.h"
#include "sim/fabric/topology.h"
#include "testbench/driver/qp.h"

namespace hblsim::stress {

using bench::Memory;

inline constexpr std::string_view kFirstLine = "hblsim-traffic 1";

enum class Access : std::uint8_t { kReadWrite, kReadOnly, kNone, kMalformed };

// Of next's regions and QPs: five bits of formats::next::regs::access.
inline constexpr std::uint8_t kAllRights = 31;
inline constexpr std::uint8_t kEndlessRnrRetries = 7;

struct Buffer {
  std::string name;
  unsigned card = 0;
  std::uint32_t asid = 1;
  Memory memory = Memory::kHost;
  Access access = Access::kReadWrite;
  bool zeros = false;
  bool unread = false;  // no line reads what it holds
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t page_bytes = 0;
  std::uint64_t skew = 0;  // from the start of its first page
  // On next, each buffer is a memory region.
  std::uint32_t key = 0;
  std::uint8_t rights = kAllRights;

  std::uint64_t pages() const { return (skew + bytes + page_bytes - 1) / page_bytes; }
  std::uint64_t page_address(std::uint64_t page) const {
    return address - skew + page * page_bytes;
  }
  // What it holds at first. It follows from the name alone, so edits elsewhere leave it be.
  std::vector<std::uint8_t> contents() const;
};

inline constexpr std::uint32_t kFirstWindowEntry = 1 << 16;  // in the table of keys

// A memory window of next.
struct Window {
  std::string name;
  unsigned card = 0;
  std::uint32_t asid = 1;
  unsigned type = 2;
  std::uint32_t first_key = 0;
};

// New terms for a buffer's region, whose key stays.
struct Registration {
  unsigned line;
  std::size_t buffer;
  std::uint8_t rights;
  std::uint64_t bytes;
  bool zero_based;
};

struct PortPlan {
  unsigned card;
  unsigned number;
  bench::PortOptions options;
};

// An end's place in a collective QP of Gaudi3. Its ends on one card lie two apart.
struct Member {
  std::uint32_t id;
  std::uint8_t lag_index;
  bool last_in_lag;
  std::uint16_t rank;
  bool last_rank;
};

// One end of a connection. Ends 2n and 2n + 1 are each other's peers.
struct End {
  std::string name;
  unsigned card = 0;
  unsigned port = 0;
  bench::QpOptions options;
  std::string cc{};  // as congestion::Choice takes it; empty for none
  bool secured = false;
  bool wrong_key = false;
  bool plain = false;    // as on a port of Gaudi3 that its driver has not set up as advanced
  bool planted = false;  // its entries are written as if its peer had sent them
  std::optional<Member> member;
  // Only on next.
  std::uint8_t rights = kAllRights;
  std::uint8_t rnr_retries = kEndlessRnrRetries;
  std::uint8_t rnr_timer = 1;
  std::uint8_t max_reads = formats::next::kMaxReadsAndAtomics;
  std::uint8_t max_answers = formats::next::kMaxReadsAndAtomics;
  formats::next::regs::QpType type = formats::next::regs::QpType::kRc;
  std::uint8_t hop_limit = 64;
  // Multicast groups, from 1; 0 for none.
  std::uint8_t joins = 0;
  std::uint8_t sends_to = 0;
};

constexpr std::size_t peer_of(std::size_t end) { return end ^ 1; }
constexpr std::uint32_t group_ipv4(unsigned group) { return 0xEF00'0000 | group; }

// Bits to overwrite once an entry is encoded.
struct Patch {
  bool receive;
  formats::Field field;
  std::uint64_t value;
};

// What an entry of next has beyond a WorkRequest, whose `local` there is always the poster's own.
struct VerbsWork {
  formats::next::Opcode opcode{};
  std::uint8_t flags = 0;
  std::uint8_t sges = 1;
  std::uint32_t lkey = 0;
  std::uint32_t rkey = 0;
  std::uint32_t immediate = 0;
  std::uint64_t compare = 0;
  std::uint64_t operand = 0;
  // Where the keys' address 0 lies, if they are zero-based.
  std::uint64_t local_base = 0;
  std::uint64_t remote_base = 0;
  std::uint8_t rights = 0;  // of a bind, with the bit for a zero-based window
  formats::next::SendWqe::Datagram datagram{};
  std::uint32_t remote_qpn = 0;  // of a datagram, and otherwise 0
};

// The data of an inline message.
std::vector<std::uint8_t> inline_bytes(std::uint32_t tag, std::uint32_t size);

// How a descriptor divides its message among the ends of a collective QP, in units.
struct Split {
  struct Slice {
    std::uint64_t first;
    std::uint32_t units;
  };

  std::uint32_t unit_bytes;
  std::uint32_t port_size = 0;
  std::uint32_t port_residue = 0;
  std::uint32_t rank_stride = 0;
  std::uint32_t rank_residue = 0;
  bool ignore_rank = false;
  bool ignore_lag = false;
  std::vector<Slice> slices{};  // what must come of it, by end
};

// `count` messages on each of `qps` ends, which lie two apart.
struct Work {
  unsigned line = 0;
  std::size_t first_end = 0;
  std::size_t qps = 1;
  bench::WorkRequest request;
  std::vector<Patch> patches;
  std::uint64_t count = 1;

  // Each message starts `step` bytes further on, until that would leave the room given here.
  std::uint64_t step = 0;
  std::uint64_t room = 0;

  Time at{0};  // from the start of the phase
  Time every{0};
  bool poisson = false;
  std::uint64_t batch = 1;  // messages for each doorbell
  bool rings = true;        // else its last messages wait for the next line's doorbell
  std::uint64_t cqe_every = 1;
  std::optional<Split> split;  // the patcher writes the entries

  // Only on next.
  VerbsWork verbs;
  bool overruns = false;  // a message need only start within its buffers
  bool receive = false;   // its entries are for the receive ring
  bool implied = false;   // by the messages of its line, which take them
};

struct Remap {
  enum class Invalidation : std::uint8_t { kPages, kEdges, kAll };

  std::size_t buffer;
  std::uint64_t first_page;
  std::uint64_t pages;
  Access access;
  Invalidation invalidation;
};

struct CqPlan {
  unsigned card;
  unsigned port;
  unsigned number;
  std::uint32_t asid;  // 0: the card is given bus addresses
  bench::CqOptions options;
};

// A doorbell with no work behind it.
struct Doorbell {
  unsigned line;
  std::size_t end;
  std::optional<std::uint32_t> pi;
  std::optional<std::uint32_t> absent_qpn;
  std::uint32_t asid;
};

struct Invalidation {
  std::size_t buffer;
  Time at;
};

// An end's receive ring and its CQ double.
struct Resize {
  std::size_t end;
  Time at;
};

// What happens between two moments at which nothing moves.
struct Phase {
  std::vector<Remap> remaps;
  std::vector<std::size_t> deregistered;  // buffers
  std::vector<CqPlan> cqs;
  std::optional<Doorbell> doorbell;  // if so, there is no work
  std::vector<Work> work;
  std::vector<Invalidation> invalidations;
  std::vector<Registration> registrations;
  std::vector<Resize> resizes;
};

// The lines that choose the model, as typed.
struct Preamble {
  // Throws std::invalid_argument, which starts with `name` and the line's number.
  static Preamble parse(std::string_view text, std::string_view name);

  std::optional<std::string> chip;
  std::optional<std::string> seed;
  std::vector<std::string> settings;
  std::vector<std::string> faults;
};

// Random requests for an RTL block alone, after all other work.
struct Exercise {
  std::string block;
  std::uint64_t requests = 2000;
};

struct Traffic {
  // Throws as Preamble::parse() does.
  static Traffic parse(std::string_view text, std::string_view name, const ChipFacts& chip,
                       bool legacy_checks = false);

  // For cards that move no payload. Throws std::invalid_argument if some line may need it.
  void leave_out_payload();
  void leave_unread_buffers_empty();
  // A patch can make a line read or write anywhere. Null if no line has one.
  const Work* first_patched() const;

  const PortPlan& port_of(const End& end) const;
  bool on_next() const { return chip->chip == Chip::kNext; }
  std::uint32_t max_retries() const { return on_next() ? 7 : 254; }

  std::string name;
  const ChipFacts* chip = nullptr;
  bool legacy_checks = false;  // as the cards' parameter
  bool has_payload = true;
  bool pages_64k = false;
  double back_pressure = 0;  // the share of cycles in which an RTL block's outputs are held up
  std::vector<Exercise> exercises;
  std::vector<Buffer> buffers;
  std::vector<Window> windows;
  std::vector<PortPlan> ports;
  std::vector<End> ends;
  std::vector<Phase> phases;
};

// A message about the first connection whose ends the topology does not join.
std::optional<std::string> find_uncabled(const Traffic& traffic, const Topology& topology);

// Virtual addresses are handed out in slots, whose size is a multiple of every page's. Buffers that
// name no address take the first ones, then come each port's work queues, then its CQs.
inline constexpr std::uint64_t kSlotBytes = std::uint64_t{12} << 30;
inline constexpr unsigned kBufferSlots = 4096;
std::uint64_t slot_address(const ChipFacts& chip, Memory memory, unsigned slot);

}  // namespace hblsim::stress
