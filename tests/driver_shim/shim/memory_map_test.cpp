#include "driver_shim/host/memory_map.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

namespace hblsim::host {
namespace {

TEST(MemoryMap, OnlyAnonymousUnsharedPagesArePrivate) {
  constexpr std::size_t kPage = 4096;
  const int file = memfd_create("pages", 0);
  ASSERT_EQ(ftruncate(file, kPage), 0);
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 8 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, kPage, PROT_READ);
  ASSERT_NE(
      mmap(pages + 2 * kPage, kPage, PROT_WRITE, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS, -1, 0),
      MAP_FAILED);
  ASSERT_NE(mmap(pages + 3 * kPage, kPage, PROT_WRITE, MAP_FIXED | MAP_PRIVATE, file, 0),
            MAP_FAILED);
  munmap(pages + 5 * kPage, kPage);

  const MemoryMap map(getpid());
  const auto is_private = [&](std::size_t first, std::size_t count) {
    return map.all_are(&MemoryMap::Region::is_private,
                       reinterpret_cast<std::uint64_t>(pages + first * kPage), count * kPage);
  };
  EXPECT_TRUE(is_private(0, 2));
  EXPECT_FALSE(is_private(1, 2));
  EXPECT_FALSE(is_private(3, 1));
  EXPECT_TRUE(is_private(4, 1));
  EXPECT_FALSE(is_private(4, 3));
}

}  // namespace
}  // namespace hblsim::host
