#include "driver_shim/host/memory_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "driver_shim/host/posix.h"

namespace hblsim::host {

MemoryMap::MemoryMap(pid_t pid, Detail detail) {
  const std::string text =
      read_text(fmt::format("/proc/{}/{}", pid, detail == Detail::kFull ? "smaps" : "maps"));
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
       start = end + 1) {
    const std::string line = text.substr(start, end - start);
    Region region{};
    char write = '-';
    char sharing = 's';
    if (line.starts_with("VmFlags:") && !regions_.empty()) {
      // MAP_HUGETLB, or MADV_HUGEPAGE.
      regions_.back().huge =
          line.find(" ht") != std::string::npos || line.find(" hg") != std::string::npos;
      regions_.back().plain =
          line == "VmFlags: rd wr mr mw me ac " || line == "VmFlags: rd wr mr mw me ac sd ";
    }
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %*c%c%*c%c %" SCNx64, &region.start,
                    &region.end, &write, &sharing, &region.offset) != 5) {
      continue;
    }
    region.writable = write == 'w';
    region.shared = sharing == 's';
    region.path = line.substr(std::min(line.find('/'), line.size()));
    region.is_private = sharing == 'p' && region.path.empty();
    regions_.push_back(std::move(region));
  }
}

bool MemoryMap::all_are(bool Region::*quality, std::uint64_t address, std::uint64_t bytes) const {
  const std::uint64_t end = address + bytes;
  for (const Region& region : regions_) {
    if (region.*quality && region.start <= address && address < region.end) address = region.end;
  }
  return address >= end;
}

}  // namespace hblsim::host
