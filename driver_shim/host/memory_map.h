#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace hblsim::host {

// A process's mappings, as /proc shows them now. It is empty if they cannot be read.
class MemoryMap {
 public:
  struct Region {
    std::uint64_t start;
    std::uint64_t end;
    std::uint64_t offset;  // in its file
    bool writable;
    bool shared;
    bool is_private;  // a private file mapping is not: it shows the file until it is written
    bool huge;
    bool plain;  // it has the flags of a fresh mmap for reading and writing, and no others
    std::string path;
  };

  // Only the slower kind tells of huge pages and of flags.
  enum class Detail : bool { kBrief, kFull };

  explicit MemoryMap(pid_t pid, Detail detail = Detail::kBrief);

  const std::vector<Region>& regions() const { return regions_; }
  // Whether all of the range is mapped, and has the quality.
  bool all_are(bool Region::*quality, std::uint64_t address, std::uint64_t bytes) const;

 private:
  std::vector<Region> regions_;
};

}  // namespace hblsim::host
