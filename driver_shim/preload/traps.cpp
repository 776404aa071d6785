#include "driver_shim/preload/traps.h"

#include <sys/mman.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/polling.h"

namespace hblsim::preload {
namespace {

using Space = channel::Watch::Space;

struct Page {
  std::uintptr_t start;
  std::uint64_t target;
  std::uint8_t* alias;
  int protection;
};

// In order of address. Only the thread in its time slice changes them.
std::array<Page, 16384> pages;
std::size_t page_count = 0;

Page* pages_end() { return pages.begin() + page_count; }

Page* first_from(std::uintptr_t start) {
  return std::ranges::lower_bound(pages.begin(), pages_end(), start, {}, &Page::start);
}

const Page* page_at(std::uintptr_t address) {
  const std::uintptr_t start = address / kPageBytes * kPageBytes;
  const Page* page = first_from(start);
  return page != pages_end() && page->start == start ? page : nullptr;
}

std::uint64_t read_word(const Page& page, std::size_t offset, std::size_t bytes) {
  if (page.alias == nullptr) return call(Op::kLoad, page.target + offset, bytes).value;
  std::uint64_t value = 0;
  std::memcpy(&value, page.alias + offset, bytes);
  return value;
}

void post(std::uint64_t address, std::uint64_t value, std::size_t bytes) {
  channel::Slot& slot = *self.slot;
  if (slot.store_count == slot.stores.size()) park({.deadline = local_time()});
  spend(settings().store);
  slot.stores[slot.store_count++] = {slot.clock, address, value, static_cast<std::uint32_t>(bytes),
                                     self.trapped_code + 1};
  if (settings().prompt_stores) notify(Op::kStored);
}

// Calls `access(offset, bytes)` for ascending pieces of at most a word, none crossing a page.
template <class Access>
void in_words(std::uintptr_t address, std::size_t bytes, Access access) {
  for (std::size_t done = 0, piece = 0; done < bytes; done += piece) {
    piece = std::min<std::size_t>({bytes - done, 8, kPageBytes - (address + done) % kPageBytes});
    access(done, piece);
  }
}

}  // namespace

bool can_trap(std::size_t bytes) { return bytes <= (pages.size() - page_count) * kPageBytes; }

void trap_range(std::uintptr_t start, std::size_t bytes, std::uint64_t target, std::uint8_t* alias,
                int protection) {
  untrap_range(start, bytes);
  const std::size_t count = (bytes + kPageBytes - 1) / kPageBytes;
  Page* const place = first_from(start);
  std::copy_backward(place, pages_end(), pages_end() + count);
  page_count += count;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t offset = i * kPageBytes;
    place[i] = {start + offset, target + offset, alias != nullptr ? alias + offset : nullptr,
                protection};
  }
}

void untrap_range(std::uintptr_t start, std::size_t bytes) {
  if (first_from(start) == first_from(start + bytes)) return;
  const TimeSlice slice;
  Page* const first = first_from(start);
  Page* const last = first_from(start + bytes);
  for (const Page* page = first; page != last; ++page) {
    if (page->alias != nullptr) sys(SYS_munmap, page->alias, kPageBytes);
  }
  page_count = std::copy(last, pages_end(), first) - pages.begin();
}

bool is_trapped(std::uintptr_t address) { return page_at(address) != nullptr; }

bool allows(std::uintptr_t address, bool write) {
  const Page* page = page_at(address);
  return page != nullptr && (page->protection & (write ? PROT_WRITE : PROT_READ | PROT_WRITE)) != 0;
}

void load(std::uintptr_t address, void* into, std::size_t bytes, bool polls) {
  if (is_trapped(address)) spend(settings().load);
  in_words(address, bytes, [&](std::size_t done, std::size_t piece) {
    const std::size_t offset = (address + done) % kPageBytes;
    // The page is looked up afresh after a wait, since another thread may have changed the table.
    const Page* page = page_at(address + done);
    std::uint64_t value = 0;
    if (page == nullptr) {
      std::memcpy(&value, reinterpret_cast<const void*>(address + done), piece);
    } else {
      const channel::Watch word{page->target + offset, static_cast<std::uint32_t>(piece),
                                page->alias != nullptr ? Space::kDriverMemory : Space::kRegisters};
      value = read_word(*page, offset, piece);
      if (polls && done == 0 && park_if_idle(word, value)) {
        page = page_at(address);
        if (page != nullptr) value = read_word(*page, offset, piece);
      }
      if (polls) note_load(word, value);
    }
    std::memcpy(static_cast<std::uint8_t*>(into) + done, &value, piece);
  });
}

void store(std::uintptr_t address, const void* from, std::size_t bytes) {
  note_store();
  in_words(address, bytes, [&](std::size_t done, std::size_t piece) {
    const std::size_t offset = (address + done) % kPageBytes;
    const Page* page = page_at(address + done);
    std::uint64_t value = 0;
    std::memcpy(&value, static_cast<const std::uint8_t*>(from) + done, piece);
    if (page == nullptr) {
      std::memcpy(reinterpret_cast<void*>(address + done), &value, piece);
    } else if (page->alias != nullptr) {
      std::memcpy(page->alias + offset, &value, piece);
      spend(settings().load);
    } else if (piece == 4 || piece == 8) {
      post(page->target + offset, value, piece);
    } else {
      die("it stored %zu byte(s) at offset %#zx of a register page; registers take 4 or 8", piece,
          offset);
    }
  });
}

}  // namespace hblsim::preload
