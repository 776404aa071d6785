// Watches and fails the provider's system calls on one uverbs descriptor.
#pragma once

#include <cstddef>
#include <map>

namespace hblsim::test {

struct Spy {
  int fd = -1;
  int mmaps_until_failure = -1;
  bool refuse_ioctls = false;
  std::map<void*, std::size_t> mappings;
  int bad_unmaps = 0;  // of MAP_FAILED, or of what was unmapped already
};

Spy& spy();

}  // namespace hblsim::test
