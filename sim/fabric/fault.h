// What a --fault option asks for, and when it is injected. docs/reference/fabric.md gives the
// syntax.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/time.h"
#include "sim/probes/probe.h"

namespace hblsim {

struct Fault {
  enum class Kind : std::uint8_t { kDrop, kCorrupt, kDuplicate, kReorder, kDown, kMmu, kStall };
  enum class Frames : std::uint8_t { kAll, kRequests, kAcks };

  // Throws std::invalid_argument, quoting `spec`.
  static Fault parse(std::string_view spec);

  bool on_link() const { return kind != Kind::kMmu && kind != Kind::kStall; }
  bool covers(PortId where) const {
    return switches.empty() && card.value_or(where.card) == where.card &&
           port.value_or(where.port) == where.port;
  }
  // Trunk `number` of those between two switches.
  bool covers(std::string_view from, std::string_view to, unsigned number) const;

  std::string spec;
  Kind kind = Kind::kDrop;
  std::string engine;  // of a stall; "all" for every one

  // Occurrences count from `start`. With neither a rate nor `nth`, the first is hit.
  std::optional<double> rate;
  std::optional<std::uint64_t> nth;
  Time start{0};
  bool from_first_doorbell = false;  // rather than from the start of the run
  std::optional<Time> length;

  std::optional<unsigned> card;
  std::optional<unsigned> port;
  Frames frames = Frames::kAll;
  // In place of a card: one switch for all its trunks, or two for those between them.
  std::vector<std::string> switches{};
  std::optional<unsigned> trunk{};
};

}  // namespace hblsim
