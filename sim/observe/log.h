// Lines for people, on standard error, stamped with simulated time.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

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
};

class Log {
 public:
  using Sink = std::function<void(std::string_view line)>;

  // Lines go to standard error unless `sink` is given. Only refusals are on at first.
  explicit Log(Sink sink = {});

  // `filter` is "all", or topic names between commas; empty means all but packets and DMA.
  // Throws std::invalid_argument for an unknown name.
  void enable(std::string_view filter);
  bool enabled(Topic topic) const { return (topics_ >> static_cast<unsigned>(topic) & 1) != 0; }

  template <class... Args>
  void print(Topic topic, fmt::format_string<Args...> format, Args&&... args) {
    if (enabled(topic)) write(topic, fmt::format(format, std::forward<Args>(args)...));
  }

  // Something that a board would punish silently. Shown once for each `kind`, always counted.
  void warn(std::string_view kind, std::string_view message);
  // Something worth knowing that is nobody's mistake. Shown once for each `kind`.
  void note(std::string_view kind, std::string_view message);
  std::uint64_t warnings() const { return warnings_; }

 private:
  void write(Topic topic, std::string_view message);
  void emit(std::string_view label, std::string_view message);

  Sink sink_;
  std::uint32_t topics_ = 1U << static_cast<unsigned>(Topic::kRefusal);
  std::set<std::string, std::less<>> shown_;
  std::uint64_t warnings_ = 0;
};

}  // namespace hblsim
