#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <queue>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/time.h"

namespace hblsim::rtl {

// An FST or VCD file, by its name's ending. Signals may be declared at any moment, and changes may
// come out of order: they wait here until commit() says that no earlier one will follow.
class WaveFile {
 public:
  using Signal = std::uint32_t;

  // Throws std::invalid_argument for another ending.
  static void check_name(const std::filesystem::path& path);

  // Also throws std::runtime_error if it cannot write.
  explicit WaveFile(const std::filesystem::path& path);
  ~WaveFile();
  WaveFile(const WaveFile&) = delete;
  WaveFile& operator=(const WaveFile&) = delete;

  void enter_scope(const std::string& name);
  void leave_scope();
  // `same_as` makes it another name for an earlier signal.
  Signal declare(const std::string& name, unsigned width, Signal same_as = 0);

  // `bits` has one character for each bit, the highest first.
  void change(Signal signal, Time at, std::string bits);
  void commit(Time until);
  // Drops what comes after `end`. Throws std::runtime_error if the file is not whole.
  void close(Time end);

 private:
  struct Change {
    Time at;
    std::uint64_t order;
    Signal signal;
    std::string bits;

    bool operator<(const Change& other) const {
      return at != other.at ? at > other.at : order > other.order;
    }
  };

  void write_first();
  void convert_to_vcd(void* reader) const;

  std::filesystem::path path_;
  // For VCD, whose header must come first: the FST that it is made from, which has no name.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> draft_{nullptr, std::fclose};
  void* writer_ = nullptr;
  std::priority_queue<Change> waiting_;
  std::uint64_t changes_ = 0;
  Time written_{-1};
};

}  // namespace hblsim::rtl
