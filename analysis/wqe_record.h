// Where one WQE's time went. docs/reference/reports.md defines the stages.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/core/packet_trace.h"

namespace hblsim {

enum class Stage : std::uint8_t {
  kDoorbell,
  kPatcher,
  kContext,
  kScheduling,
  kWqeFetch,
  kTranslation,
  kPayloadRead,
  kWire,
  kRemoteWrite,
  kAck,
  kCqe,
};
inline constexpr auto kStageNames = std::to_array<std::string_view>(
    {"doorbell", "patcher", "context", "scheduling", "wqe_fetch", "translation", "payload_read",
     "wire", "remote_write", "ack", "cqe"});
inline constexpr std::size_t kStages = kStageNames.size();
inline constexpr auto kPatcherStage = static_cast<std::size_t>(Stage::kPatcher);

struct StageTime {
  Time service{0};  // what an idle card with warm caches takes
  Time waiting{0};  // the rest: queues, misses and lost packets

  Time total() const { return service + waiting; }
};

struct WqeRecord {
  // A stretch of time that begins where the one before it ends.
  struct Leg {
    Stage stage;
    Time end;
  };
  struct Responder {
    PortId port;
    std::uint32_t qpn;
  };

  Time total() const { return end - start; }

  PortId port{};
  std::uint32_t qpn = 0;
  std::uint32_t index = 0;
  std::optional<Responder> responder;  // none for a NOP
  std::string_view operation = "nop";
  std::uint64_t bytes = 0;
  std::uint32_t packets = 0;
  std::uint32_t resent_packets = 0;
  bool signalled = false;

  Time start{0};
  Time end{0};
  std::array<StageTime, kStages> stages{};  // they add up to total()

  // In order of time. Scheduling has a leg on each side of the fetch, and the wire's leg holds all
  // that happens to the packets after the first.
  std::array<Leg, kStages + 1> legs{};
  std::uint32_t leg_count = 0;
};

class WqeSink {
 public:
  virtual ~WqeSink() = default;
  virtual void take(const WqeRecord& wqe) = 0;
};

}  // namespace hblsim
