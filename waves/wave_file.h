#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <queue>
#include <string>
#include <string_view>
#include <vector>

#include "waves/wave_writer.h"

namespace hblsim::rtl {

// An FST or VCD file, by its name's ending. Signals may be declared at any moment, and changes may
// come out of order: they wait here until commit() says that no earlier one will follow.
class WaveFile {
 public:
  using Signal = WaveWriter::Signal;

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

  std::unique_ptr<WaveWriter> writer_;  // null once closed
  Signal last_signal_ = 0;
  std::priority_queue<Change> waiting_;
  std::uint64_t changes_ = 0;
  Time written_{-1};
};

}  // namespace hblsim::rtl
