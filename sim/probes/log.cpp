#include "sim/probes/log.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <utility>

#include "sim/config/text.h"

namespace hblsim {
namespace {

// In the order of Topic.
constexpr auto kTopicNames = std::to_array<std::string_view>(
    {"refusal", "process", "ioctl", "doorbell", "wqe", "packet", "dma", "cqe", "event", "fault"});

constexpr std::uint32_t bit(Topic topic) { return 1U << static_cast<unsigned>(topic); }
constexpr std::uint32_t kAllTopics = (1U << kTopicNames.size()) - 1;

std::uint32_t topics_named(std::string_view name) {
  std::vector<std::string_view> names(kTopicNames.begin(), kTopicNames.end());
  names.emplace_back("all");
  const std::size_t index = choose("log topic", name, names);
  return index == kTopicNames.size() ? kAllTopics : 1U << index;
}

// Some kinds recur with every packet, and emplace() allocates even for one that is there.
bool first_of_its_kind(std::set<std::string, std::less<>>& shown, std::string_view kind) {
  return !shown.contains(kind) && shown.emplace(kind).second;
}

}  // namespace

Log::Log(Sink sink) : sink_(std::move(sink)) {
  if (!sink_)
    sink_ = [](std::string_view line) { std::fwrite(line.data(), 1, line.size(), stderr); };
}

Log::~Log() { flush(); }

void Log::enable(std::string_view filter) {
  if (filter.empty()) {
    topics_ |= kAllTopics & ~bit(Topic::kPacket) & ~bit(Topic::kDma);
    return;
  }
  for (const std::string_view name : split(filter, ',')) topics_ |= topics_named(name);
}

void Log::warn(std::string_view kind, std::string_view message) {
  ++warnings_;
  if (first_of_its_kind(shown_, kind)) emit(now(), "warning", message);
}

void Log::note(std::string_view kind, std::string_view message) {
  if (first_of_its_kind(shown_, kind)) emit(now(), "note", message);
}

void Log::print_at(Time at, Topic topic, std::string_view message) {
  if (enabled(topic)) emit(at, kTopicNames[static_cast<unsigned>(topic)], message);
}

void Log::emit(Time at, std::string_view label, std::string_view message) {
  waiting_.emplace(at,
                   fmt::format("hblsim: [{:12.3f} us] {}: {}\n", to_ns(at) / 1e3, label, message));
  flush(now());
}

void Log::flush(Time until) {
  while (!waiting_.empty() && waiting_.begin()->first <= until) {
    sink_(waiting_.extract(waiting_.begin()).mapped());
  }
}

}  // namespace hblsim
