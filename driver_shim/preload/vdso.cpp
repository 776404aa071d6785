#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include <array>
#include <cstring>
#include <span>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/session.h"

namespace hblsim::preload {
namespace {

struct Function {
  const char* name;
  std::uint64_t system_call;
};
constexpr std::array kFunctions{Function{"__vdso_clock_gettime", SYS_clock_gettime},
                                Function{"__vdso_gettimeofday", SYS_gettimeofday},
                                Function{"__vdso_time", SYS_time},
                                Function{"__vdso_getcpu", SYS_getcpu}};

}  // namespace

// If the system refuses, the vDSO's rdtsc still traps, and that is reported.
void redirect_vdso() {
  const std::uintptr_t base = getauxval(AT_SYSINFO_EHDR);
  if (base == 0) return;
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(base);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(base + header->e_shoff),
                           header->e_shnum);
  // As a debugger writes, since the mapping may be sealed against mprotect.
  const long memory = sys(SYS_open, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const auto* names = reinterpret_cast<const char*>(base + sections[section.sh_link].sh_offset);
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(base + section.sh_offset),
                   section.sh_size / sizeof(Elf64_Sym))) {
      for (const Function& function : kFunctions) {
        // mov $number, %eax; syscall; ret
        const std::uint64_t code = 0xc3'050f'0000'0000'b8 | function.system_call << 8;
        const bool has_room = symbol.st_size >= sizeof code || symbol.st_value % 16 == 0;
        if (has_room && std::strcmp(names + symbol.st_name, function.name) == 0) {
          sys(SYS_pwrite64, memory, &code, sizeof code, base + symbol.st_value);
        }
      }
    }
  }
  sys(SYS_close, memory);
}

}  // namespace hblsim::preload
