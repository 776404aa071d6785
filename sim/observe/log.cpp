#include "sim/observe/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "sim/core/time.h"

namespace hblsim {
namespace {

// In the order of Topic.
constexpr std::array<std::string_view, 9> kTopicNames{
    "refusal", "process", "ioctl", "doorbell", "wqe", "packet", "dma", "cqe", "event"};

constexpr std::uint32_t bit(Topic topic) { return 1U << static_cast<unsigned>(topic); }
constexpr std::uint32_t kAllTopics = (1U << kTopicNames.size()) - 1;

std::uint32_t topics_named(std::string_view name) {
  if (name == "all") return kAllTopics;
  const auto* found = std::ranges::find(kTopicNames, name);
  if (found == kTopicNames.end()) {
    throw std::invalid_argument(fmt::format("unknown log topic '{}'; use all, or some of {}", name,
                                            fmt::join(kTopicNames, ", ")));
  }
  return 1U << (found - kTopicNames.begin());
}

}  // namespace

Log::Log(Sink sink) : sink_(std::move(sink)) {
  if (!sink_)
    sink_ = [](std::string_view line) { std::fwrite(line.data(), 1, line.size(), stderr); };
}

void Log::enable(std::string_view filter) {
  if (filter.empty()) topics_ |= kAllTopics & ~bit(Topic::kPacket) & ~bit(Topic::kDma);
  while (!filter.empty()) {
    const std::string_view name = filter.substr(0, filter.find(','));
    topics_ |= topics_named(name);
    filter.remove_prefix(std::min(filter.size(), name.size() + 1));
  }
}

void Log::warn(std::string_view kind, std::string_view message) {
  ++warnings_;
  if (shown_.emplace(kind).second) emit("warning", message);
}

void Log::note(std::string_view kind, std::string_view message) {
  if (shown_.emplace(kind).second) emit("note", message);
}

void Log::write(Topic topic, std::string_view message) {
  emit(kTopicNames[static_cast<unsigned>(topic)], message);
}

void Log::emit(std::string_view label, std::string_view message) {
  sink_(fmt::format("hblsim: [{:12.3f} us] {}: {}\n", to_ns(now()) / 1e3, label, message));
}

}  // namespace hblsim
