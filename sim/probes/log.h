// Lines for people, on standard error, stamped with simulated time.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "sim/core/time.h"

namespace hblsim {

enum class Topic : std::uint8_t {
  kRefusal,  // why a request failed
  kProcess,  // programs and threads starting, waiting and ending
  kIoctl,    // and open, mmap and close
  kDoorbell,
  kWqe,
  kPacket,
  kDma,
  kCqe,
  kEvent,
  kFault,  // each time a fault is injected
};

class Log {
 public:
  using Sink = std::function<void(std::string_view line)>;

  // Lines go to standard error unless `sink` is given. Only refusals are on at first.
  explicit Log(Sink sink = {});
  ~Log();
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  // `filter` is "all", or topic names between commas; empty means all but packets and DMA.
  // Throws std::invalid_argument for an unknown name.
  void enable(std::string_view filter);
  bool enabled(Topic topic) const { return (topics_ >> static_cast<unsigned>(topic) & 1) != 0; }

  template <class... Args>
  void print(Topic topic, fmt::format_string<Args...> format, Args&&... args) {
    if (enabled(topic)) print_at(now(), topic, fmt::format(format, std::forward<Args>(args)...));
  }
  // A line about a later moment waits, so that lines come in order of time.
  void print_at(Time at, Topic topic, std::string_view message);
  // Writes the waiting lines that are stamped `until` or earlier.
  void flush(Time until = kNever);

  // Something that a board would punish silently. Shown once for each `kind`, always counted.
  void warn(std::string_view kind, std::string_view message);
  // The same for one that can recur with every packet: `describe` runs only if it is shown.
  void warn(std::string_view kind, const std::invocable auto& describe) {
    warn(kind, shown_.contains(kind) ? std::string() : describe());
  }
  // Something worth knowing that is nobody's mistake. Shown once for each `kind`.
  void note(std::string_view kind, std::string_view message);
  std::uint64_t warnings() const { return warnings_; }

 private:
  void emit(Time at, std::string_view label, std::string_view message);

  Sink sink_;
  std::uint32_t topics_ = 1U << static_cast<unsigned>(Topic::kRefusal);
  std::set<std::string, std::less<>> shown_;
  std::multimap<Time, std::string> waiting_;
  std::uint64_t warnings_ = 0;
};

}  // namespace hblsim
