#include "tests/provider/spy.h"

#include <dlfcn.h>
#include <sys/types.h>

#include <cerrno>
#include <cstdarg>
#include <set>

namespace hblsim::test {
namespace {

// These hooks run before constructors and after destructors too.
bool active = false;

void* const kMapFailed = reinterpret_cast<void*>(-1);

std::set<void*>& unmapped() {
  static auto* addresses = new std::set<void*>;
  return *addresses;
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

Spy& spy() {
  static auto* state = new Spy;
  active = true;
  return *state;
}

extern "C" void* mmap(void* address, std::size_t bytes, int access, int flags, int fd,
                      off_t offset) {
  const bool watched = active && fd >= 0 && fd == spy().fd;
  if (watched && spy().mmaps_until_failure-- == 0) {
    errno = ENOMEM;
    return kMapFailed;
  }
  void* made = next<decltype(mmap)>("mmap")(address, bytes, access, flags, fd, offset);
  if (active) unmapped().erase(made);
  if (watched && made != kMapFailed) spy().mappings[made] = bytes;
  return made;
}

extern "C" int munmap(void* address, std::size_t bytes) {
  if (active && (address == kMapFailed || unmapped().contains(address))) ++spy().bad_unmaps;
  const int result = next<decltype(munmap)>("munmap")(address, bytes);
  if (active && spy().mappings.erase(address) != 0) unmapped().insert(address);
  return result;
}

extern "C" int ioctl(int fd, unsigned long request, ...) {
  std::va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (active && fd == spy().fd && spy().refuse_ioctls) {
    errno = EIO;
    return -1;
  }
  return next<decltype(ioctl)>("ioctl")(fd, request, argument);
}

}  // namespace hblsim::test
