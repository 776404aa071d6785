#include "driver_shim/preload/listings.h"

#include <array>
#include <atomic>
#include <cstring>

#include "driver_shim/preload/hook.h"

namespace hblsim::preload {
namespace {

using Name = std::array<char, sizeof(dirent::d_name)>;

struct Listing {
  std::atomic<DIR*> folder;
  Name last_given;
};

// A program with more fake folders open than this gets the rest in the file system's order.
constinit std::array<Listing, 32> listings{};

Listing* listing_of(const DIR* folder) {
  for (Listing& listing : listings) {
    if (listing.folder == folder) return &listing;
  }
  return nullptr;
}

}  // namespace

void list_in_order(DIR* folder) {
  for (Listing& listing : listings) {
    DIR* unused = nullptr;
    if (listing.folder.compare_exchange_strong(unused, folder)) {
      listing.last_given = {};
      return;
    }
  }
}

HOOK(void, rewinddir, (DIR * folder)) {
  if (Listing* listing = listing_of(folder)) listing->last_given = {};
  REAL(rewinddir)(folder);
}

HOOK(dirent*, readdir, (DIR * folder)) {
  Listing* listing = listing_of(folder);
  if (listing == nullptr) return REAL(readdir)(folder);

  // These folders are small, so each call scans for the next name.
  Name best{};
  long best_at = 0;
  REAL(rewinddir)(folder);
  for (long at = telldir(folder); const dirent* entry = REAL(readdir)(folder);
       at = telldir(folder)) {
    if (strverscmp(entry->d_name, listing->last_given.data()) > 0 &&
        (best[0] == '\0' || strverscmp(entry->d_name, best.data()) < 0)) {
      std::memcpy(best.data(), entry->d_name, std::strlen(entry->d_name) + 1);
      best_at = at;
    }
  }
  if (best[0] == '\0') return nullptr;
  listing->last_given = best;
  seekdir(folder, best_at);
  return REAL(readdir)(folder);
}
HOOK_ALIAS(readdir64, readdir);

HOOK(int, closedir, (DIR * folder)) {
  if (Listing* listing = listing_of(folder)) listing->folder = nullptr;
  return REAL(closedir)(folder);
}

}  // namespace hblsim::preload
