// Registration: what it refuses, the pages that it pins, and the limit on them.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <functional>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

std::string try_register(const Card& card, void* start, std::size_t bytes,
                         unsigned access = kWritable) {
  return made(ibv_reg_mr(card.pd, start, bytes, access), ibv_dereg_mr);
}

void check_refusals(const Card& card) {
  char* pages = new_pages(4);
  const auto with_access = [&](unsigned access) { return try_register(card, pages, 8, access); };
  say("reg_mr with no rights", with_access(0));
  say("reg_mr with remote write alone", with_access(IBV_ACCESS_REMOTE_WRITE));
  say("reg_mr with remote atomics alone", with_access(IBV_ACCESS_REMOTE_ATOMIC));
  say("reg_mr with remote read alone", with_access(IBV_ACCESS_REMOTE_READ));
  say("reg_mr with an unknown right", with_access(1 << 15));
  say("reg_mr with relaxed ordering", with_access(IBV_ACCESS_RELAXED_ORDERING));
  say("reg_mr with an unknown optional right", with_access(1 << 25));
  say("reg_mr on demand", with_access(IBV_ACCESS_ON_DEMAND));
  say("reg_mr of no bytes", try_register(card, pages, 0));
  say("reg_mr of no bytes within a page", try_register(card, pages + 1, 0));
  say("reg_mr of address 0", try_register(card, nullptr, 8));
  say("reg_mr that wraps", try_register(card, pages, ~std::size_t{0}));
  const auto at_iova = [&](std::uint64_t iova) {
    return made(ibv_reg_mr_iova2(card.pd, pages + 8, 8, iova, kWritable), ibv_dereg_mr);
  };
  say("reg_mr at an iova", at_iova(0x1'0008));
  say("reg_mr at an iova with another offset", at_iova(0x1'0000));

  mprotect(pages, kPage, PROT_READ);
  mprotect(pages + kPage, kPage, PROT_NONE);
  munmap(pages + 3 * kPage, kPage);
  say("reg_mr of a read-only page to read", try_register(card, pages, 8, IBV_ACCESS_REMOTE_READ));
  say("reg_mr of a read-only page to write", try_register(card, pages, 8));
  say("reg_mr of a page with no access", try_register(card, pages + kPage, 8, 0));
  say("reg_mr up to a hole", try_register(card, pages + 2 * kPage, kPage));
  say("reg_mr into a hole", try_register(card, pages + 2 * kPage, kPage + 1));
}

// Registers a page that holds "old", and calls `change`, which returns where the program then
// looks. The peer reads through the key, writes "written", and reads again.
void check_pin(const Card& card, const std::string& name, const std::function<char*(char*)>& change,
               char* page = new_pages(1)) {
  std::memcpy(page, "old", 4);
  ibv_mr* region =
      need(ibv_reg_mr(card.pd, page, kPage, kWritable | IBV_ACCESS_REMOTE_READ), "ibv_reg_mr");
  const char* seen = change(page);
  const auto transfer = [&](ibv_wr_opcode opcode, const char* text) {
    std::strncpy(card.buffer, text, 9);
    const ibv_wc_status status = card.transfer(opcode, page, region->rkey);
    return std::string(status == IBV_WC_SUCCESS ? card.buffer : ibv_wc_status_str(status));
  };
  const std::string before = transfer(IBV_WR_RDMA_READ, "");
  transfer(IBV_WR_RDMA_WRITE, "written");
  say("pinned " + name, "the peer reads '" + before + "', then '" + transfer(IBV_WR_RDMA_READ, "") +
                            "'; the program '" + seen + "'");
  ibv_dereg_mr(region);
}

char* map_anew(char* page) {
  require(mmap(page, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) == page,
          "mmap");
  return static_cast<char*>(std::memcpy(page, "new", 4));
}

void check_pins(const Card& card) {
  check_pin(card, "and left alone", [](char* page) { return page; });
  check_pin(card, "then mapped over", map_anew);
  check_pin(card, "then unmapped and mapped",
            [](char* page) { return munmap(page, kPage), map_anew(page); });
  check_pin(card, "then dropped by madvise",
            [](char* page) { return madvise(page, kPage, MADV_DONTNEED), page; });
  check_pin(card, "then made read-only",
            [](char* page) { return mprotect(page, kPage, PROT_READ), page; });
  check_pin(card, "then moved by mremap", [](char* page) {
    return static_cast<char*>(
        mremap(page, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, new_pages(1)));
  });
  check_pin(card, "across a fork", [](char* page) {
    if (fork() == 0) std::memcpy(page, "child", 6), _exit(0);
    wait(nullptr);
    return static_cast<char*>(std::memcpy(page, "parent", 7));
  });

  const int file = memfd_create("shared", 0);
  require(ftruncate(file, kPage) == 0, "ftruncate");
  const auto map_file = [&] {
    return static_cast<char*>(mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  };
  char* other_view = map_file();
  check_pin(
      card, "in a file, then unmapped", [&](char* page) { return munmap(page, kPage), other_view; },
      map_file());
  close(file);
}

// Beside these, the card's one page is registered.
void check_limit(const Card& card) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const auto allow = [&](rlim_t bytes) {
    const rlimit lower{bytes, limit.rlim_max};
    require(setrlimit(RLIMIT_MEMLOCK, &lower) == 0, "setrlimit");
  };
  char* pages = new_pages(32);
  allow(17 * kPage);
  say("memlock up to the limit", try_register(card, pages, 16 * kPage));
  say("memlock a byte past the limit", try_register(card, pages, 16 * kPage + 1));
  say("memlock counts partial pages", try_register(card, pages + 1, 16 * kPage));
  ibv_mr* held = need(ibv_reg_mr(card.pd, pages, 10 * kPage, kWritable), "ibv_reg_mr");
  say("memlock counts the same pages twice", try_register(card, pages, 10 * kPage));
  ibv_dereg_mr(held);
  say("memlock after deregistering", try_register(card, pages, 10 * kPage));
  say("memlock past the limit at a bad address", try_register(card, nullptr, 32 * kPage));
  allow(0);
  say("memlock with a limit of 0", try_register(card, pages, 1));
  allow(limit.rlim_cur);
}

}  // namespace

void check_memory() {
  const Card card;
  check_refusals(card);
  check_pins(card);
  check_limit(card);
}

}  // namespace hblsim::test
