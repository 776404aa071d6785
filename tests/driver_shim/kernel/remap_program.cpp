// Changes the mappings of registered memory, and prints what then goes through the registration.
//
//     remap_program verbs|linux CASE...
//
// With `linux`, io_uring's fixed buffers stand in for regions. Linux pins both in the same way, so
// that output is what hblsim's must be.
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "tests/driver_shim/kernel/pinned_region.h"

namespace hblsim::test {
namespace {

constexpr std::size_t kPage = 4096;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

void must(bool ok, const char* what) { hbl::check(ok ? 0 : errno, what); }

char* map(std::size_t pages, int flags = MAP_PRIVATE, char* at = nullptr, int fd = -1,
          std::size_t first = 0) {
  flags |= (at != nullptr ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0);
  void* const mapped =
      mmap(at, pages * kPage, kReadWrite, flags, fd, static_cast<off_t>(first * kPage));
  must(mapped != MAP_FAILED, "mmap");
  return static_cast<char*>(mapped);
}

int make_file(std::size_t pages) {
  const int fd = memfd_create("pages", MFD_CLOEXEC);
  must(ftruncate(fd, static_cast<off_t>(pages * kPage)) == 0, "ftruncate");
  return fd;
}

// A letter for each of three pages, '0' if it is zero, and '?' if its bytes differ.
std::string letters(const char* pages) {
  std::string text;
  for (const char* page = pages; page < pages + 3 * kPage; page += kPage) {
    text += std::memcmp(page, page + 1, kPage - 1) != 0 ? '?' : *page == 0 ? '0' : *page;
  }
  return text;
}

// Three registered pages of 'a'.
struct Subject {
  Subject(Pinner& pinner, char* at)
      : pages(static_cast<char*>(std::memset(at, 'a', 3 * kPage))),
        region(pinner.pin(at, 3 * kPage)) {}

  std::string read() const { return letters(region->read(0, 3 * kPage).data()); }
  // What is read through the region, before and after a write of 'X', and what `view` then shows.
  std::string report(const char* view) const {
    const std::string before = read();
    region->write(0, std::string(3 * kPage, 'X'));
    return before + ' ' + read() + ' ' + letters(view);
  }

  char* pages;
  std::unique_ptr<PinnedRegion> region;
};

using Case = std::function<std::string(Pinner&)>;

// `change` returns the pages for the program to look at.
Case on(const std::function<char*()>& make, const std::function<char*(char*)>& change) {
  return [=](Pinner& pinner) {
    const Subject subject(pinner, make());
    return subject.report(change(subject.pages));
  };
}

char* private_pages() { return map(3); }
char* shared_pages() { return map(3, MAP_SHARED); }

char* map_again(char* pages) {
  must(munmap(pages, 3 * kPage) == 0, "munmap");
  return map(3, MAP_PRIVATE, pages);
}

char* second_mapping(char* shared) {
  return static_cast<char*>(mremap(shared, 0, 3 * kPage, MREMAP_MAYMOVE));
}

auto advise(int advice) {
  return [=](char* pages) {
    must(madvise(pages + kPage, kPage, advice) == 0, "madvise");
    return pages;
  };
}

char* read_only(char* pages) {
  must(mprotect(pages, 3 * kPage, PROT_READ) == 0, "mprotect");
  return pages;
}

char* page_after(void* address) {
  return static_cast<char*>(address) + (kPage - reinterpret_cast<std::uintptr_t>(address) % kPage);
}

std::string of_heap(Pinner& pinner, bool grow) {
  constexpr std::size_t kBytes = 40 << 20;  // malloc always maps so much by itself
  char* block = static_cast<char*>(std::malloc(kBytes));
  const Subject subject(pinner, page_after(block));
  if (!grow) {
    std::free(block);
    return subject.report(map(3, MAP_PRIVATE, subject.pages));
  }
  // Something follows the block, if this does not, so it cannot grow in place.
  [[maybe_unused]] const void* const guard =
      mmap(page_after(block + kBytes), kPage, 0, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
           -1, 0);
  return subject.report(page_after(static_cast<char*>(std::realloc(block, 2 * kBytes))));
}

std::string of_break(Pinner& pinner) {
  // So that malloc does not move the break meanwhile.
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  std::vector<std::string>(64, std::string(16 << 10, ' ')).clear();
  const Subject subject(pinner, page_after(sbrk(4 * kPage)));
  must(brk(subject.pages + kPage) == 0 && brk(subject.pages + 3 * kPage) == 0, "brk");
  return subject.report(subject.pages);
}

// The child's changes are not the parent's, and it sees the NIC's write only in shared memory.
std::string of_fork(Pinner& pinner, char* pages) {
  const Subject subject(pinner, pages);
  std::array<int, 2> written{};
  must(pipe(written.data()) == 0, "pipe");
  const pid_t child = fork();
  if (child == 0) {
    char seen = 0;
    if (read(written[0], &seen, 1) == 1) seen = *pages;
    map_again(pages);
    _exit(seen);
  }
  const std::string report = subject.report(pages);
  int status = 0;
  must(write(written[1], "", 1) == 1 && waitpid(child, &status, 0) == child, "waitpid");
  return report + ' ' + static_cast<char>(WEXITSTATUS(status)) + ' ' + subject.read();
}

// Any calls on any parts of private and shared memory, under regions that overlap.
std::string at_random(Pinner& pinner, unsigned seed) {
  constexpr std::size_t kPages = 16;
  // Far from where Linux puts other mappings, which would fill the holes.
  char* const arena = reinterpret_cast<char*>(0x7E80'0000'0000) + seed * kPages * kPage;
  const int file = make_file(kPages);
  std::mt19937 random(seed);
  std::vector<std::pair<std::size_t, std::unique_ptr<PinnedRegion>>> regions;
  std::string seen;
  const auto look = [&](char* page) {  // whatever its state
    std::string bytes(kPage, '-');
    const iovec here{bytes.data(), kPage};
    const iovec there{page, kPage};
    process_vm_readv(getpid(), &here, 1, &there, 1, 0);
    seen += bytes;
  };
  map(kPages, MAP_PRIVATE, arena);
  for (int step = 0; step < 300; ++step) {
    const std::size_t count = 1 + random() % 4;
    const std::size_t bytes = count * kPage;
    const std::size_t first = random() % (kPages - count + 1);
    char* const at = arena + first * kPage;
    char* const other = arena + random() % (kPages - count + 1) * kPage;
    std::string data(bytes, static_cast<char>('a' + step % 26));
    const iovec here{data.data(), bytes};
    const iovec there{at, bytes};
    const std::size_t which = random() % std::max<std::size_t>(regions.size(), 1);
    const std::size_t offset = regions.empty() ? 0 : random() % regions[which].first;
    const std::size_t rest = regions.empty() ? 0 : regions[which].first - offset;
    switch (random() % 14) {
      case 0:
        munmap(at, bytes);
        break;
      case 1:
        map(count, MAP_PRIVATE, at);
        break;
      case 2:
        map(count, MAP_SHARED, at, file, first);
        break;
      case 3:
        madvise(at, bytes, MADV_DONTNEED);
        break;
      case 4:
        mprotect(at, kPage, step % 2 == 0 ? PROT_READ : PROT_NONE);
        break;
      case 5:
        mprotect(at, bytes, kReadWrite);
        break;
      case 6:
        // A failing mremap might still unmap the destination.
        if (msync(at, kPage, MS_ASYNC) == 0)
          mremap(at, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, other);
        break;
      case 7:
      case 8:
        if (process_vm_writev(getpid(), &here, 1, &there, 1, 0) == std::ssize(data) &&
            step % 2 == 0 && regions.size() < 12) {
          regions.emplace_back(bytes, pinner.pin(at, bytes));
        }
        break;
      case 9:
      case 10:
      case 11:
        if (rest != 0) regions[which].second->write(offset, std::string(rest, data[0]));
        break;
      default:
        if (rest != 0) seen += regions[which].second->read(offset, rest);
    }
    look(other);
  }
  return std::to_string(seen.size()) + ' ' + std::to_string(std::hash<std::string>{}(seen));
}

const std::map<std::string, Case> kCases{
    {"unchanged", on(private_pages, [](char* pages) { return pages; })},
    {"munmap", on(private_pages, map_again)},
    {"mmap-over",
     on(private_pages, [](char* pages) { return map(1, MAP_PRIVATE, pages + kPage) - kPage; })},
    {"raw-munmap", on(private_pages,
                      [](char* pages) {
                        syscall(SYS_munmap, pages, 1);
                        return map(1, MAP_PRIVATE, pages);
                      })},
    {"failed-munmap", on(private_pages,
                         [](char* pages) {
                           must(munmap(pages + 1, kPage) != 0 &&
                                    madvise(pages, kPage, MADV_REMOVE) != 0,
                                "a bad call");
                           return pages;
                         })},
    {"read-only", on(private_pages, read_only)},
    {"no-access-then-munmap", on(private_pages,
                                 [](char* pages) {
                                   must(mprotect(pages, 3 * kPage, PROT_NONE) == 0, "mprotect");
                                   return map_again(pages);
                                 })},
    {"writable-again", on(private_pages,
                          [](char* pages) {
                            must(mprotect(read_only(pages), 3 * kPage, kReadWrite) == 0,
                                 "mprotect");
                            return pages;
                          })},
    {"mremap", on(private_pages,
                  [](char* pages) {
                    return static_cast<char*>(
                        mremap(pages, 3 * kPage, 3 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED, map(3)));
                  })},
    {"mremap-smaller", on(private_pages,
                          [](char* pages) {
                            must(mremap(pages, 3 * kPage, kPage, 0) == pages, "mremap");
                            return map(2, MAP_PRIVATE, pages + kPage) - kPage;
                          })},
    {"mremap-over", on(private_pages,
                       [](char* pages) {
                         return static_cast<char*>(
                             mremap(map(1), kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, pages));
                       })},
    {"dontneed", on(private_pages, advise(MADV_DONTNEED))},
    {"lazy-free", on(private_pages, advise(MADV_FREE))},
    {"private-file",
     on([] { return map(3, MAP_PRIVATE, nullptr, make_file(3)); }, advise(MADV_DONTNEED))},
    {"shared-dontneed", on(shared_pages, advise(MADV_DONTNEED))},
    {"shared-remove", on(shared_pages, advise(MADV_REMOVE))},
    {"shared-read-only", on(shared_pages, read_only)},
    {"shared-munmap", on(shared_pages,
                         [](char* pages) {
                           char* const other = second_mapping(pages);
                           map_again(pages);
                           return static_cast<char*>(std::memset(other, 'b', kPage));
                         })},
    {"shmdt",
     [](Pinner& pinner) {
       const int id = shmget(IPC_PRIVATE, 3 * kPage, 0600);
       const Subject subject(pinner, static_cast<char*>(shmat(id, nullptr, 0)));
       const char* const other = static_cast<char*>(shmat(id, nullptr, 0));
       must(shmctl(id, IPC_RMID, nullptr) == 0 && shmdt(subject.pages) == 0, "shmdt");
       map(3, MAP_PRIVATE, subject.pages);
       return subject.report(other) + ' ' + letters(subject.pages);
     }},
    {"free", [](Pinner& pinner) { return of_heap(pinner, false); }},
    {"realloc", [](Pinner& pinner) { return of_heap(pinner, true); }},
    {"brk", of_break},
    {"fork", [](Pinner& pinner) { return of_fork(pinner, private_pages()); }},
    {"fork-shared", [](Pinner& pinner) { return of_fork(pinner, shared_pages()); }},
    {"registered-twice",
     [](Pinner& pinner) {
       const Subject first(pinner, map(4));
       const Subject second(pinner, first.pages + kPage);
       const std::string report = first.report(map_again(first.pages));
       return report + ' ' + second.read();
     }},
    {"registered-anew",
     [](Pinner& pinner) {
       const Subject stale(pinner, private_pages());
       return Subject(pinner, map_again(stale.pages)).report(stale.pages);
     }},
};

}  // namespace
}  // namespace hblsim::test

int main(int count, char** words) try {
  using namespace hblsim::test;
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::unique_ptr<Pinner> pinner =
      arguments.at(0) == "linux" ? io_uring_pinner() : verbs_pinner();
  for (const std::string& name : std::span(arguments).subspan(1)) {
    const std::string result =
        kCases.contains(name) ? kCases.at(name)(*pinner) : at_random(*pinner, std::stoi(name));
    std::cout << name << ": " << result << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
