// The processes of a run. Each connects to rank 0 over TCP.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "hbl_perf/lib/file.h"

namespace hbl {

struct Placement {
  unsigned rank = 0;
  unsigned ranks = 1;
  std::string host = "127.0.0.1";  // where rank 0 listens
  std::uint16_t tcp_port = 18600;
};

// Settings that must be the same on all ranks, and their names for the message if they are not.
struct Settings {
  std::vector<std::uint64_t> values;
  std::string names = "their number";
};

class Ranks {
 public:
  explicit Ranks(const Placement& placement, const Settings& shared = {});

  unsigned self() const { return self_; }
  unsigned count() const { return count_; }

  // Every rank's values, in rank order. Each gives as many.
  template <class T>
  std::vector<T> gather_lists(const std::vector<T>& mine) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(mine.size() * count_);
    std::copy(mine.begin(), mine.end(), all.begin() + mine.size() * self_);
    exchange(std::as_writable_bytes(std::span(all)));
    return all;
  }
  template <class T>
  std::vector<T> gather(const T& mine) {
    return gather_lists(std::vector<T>{mine});
  }
  void barrier() { gather('\0'); }

 private:
  void exchange(std::span<std::byte> all);

  unsigned self_;
  unsigned count_;
  std::vector<File> sockets_;  // by rank: rank 0 has all the others, and they have rank 0
};

}  // namespace hbl
