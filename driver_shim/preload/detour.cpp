// A jump to the shim takes five bytes, and most loads and stores have fewer. No patch may reach
// into the next instruction, which the program could jump to. So the instruction takes a two-byte
// jump to a `host` close by, a longer instruction that has room for `std; jmp thunk`, and enters
// that at its jmp. The thunk tells the two apart by the direction flag, which the ABI keeps clear,
// and runs a copy of the host for those that came to it.
#include "driver_shim/preload/detour.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <initializer_list>
#include <span>

#include "driver_shim/preload/decode.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/traps.h"

extern "C" [[gnu::visibility("hidden")]] const char enter_detour[], library_thunks[];

// A thunk has skipped the red zone, and pushed the instruction's address. This builds what a
// signal's frame would hold: a ucontext_t, and under it the vector registers.
static_assert(sizeof(ucontext_t) <= 1024 && offsetof(ucontext_t, uc_mcontext.gregs) == 40 &&
              offsetof(ucontext_t, uc_mcontext.fpregs) == 224 && REG_RCX == 14 && REG_RSP == 15 &&
              REG_RIP == 16 && REG_EFL == 17);
asm(R"(
  .pushsection .text
  .type enter_detour, @function
enter_detour:
  .cfi_startproc
  .cfi_signal_frame
  .cfi_def_cfa %rsp, 136
  .cfi_offset %rip, -136
  pushfq
  .cfi_adjust_cfa_offset 8
  sub $1024, %rsp
  .cfi_adjust_cfa_offset 1024
  .set place, 40
  .irp r, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
  mov %\r, place(%rsp)
  .cfi_rel_offset %\r, place
  .set place, place + 8
  .endr
  mov %rsp, %rbx
  .cfi_def_cfa_register %rbx
  lea 1168(%rbx), %rax
  mov %rax, 160(%rbx)
  mov 1032(%rbx), %rax
  mov %rax, 168(%rbx)
  mov 1024(%rbx), %rax
  mov %rax, 176(%rbx)

  sub $2688, %rsp  # up to the last of AVX-512
  and $-64, %rsp
  mov %rsp, 224(%rbx)
  .irp header, 512, 520, 528, 536, 544, 552, 560, 568
  movq $0, \header(%rsp)
  .endr
  mov $0xe6, %eax  # SSE, AVX and AVX-512, which libc uses
  xor %edx, %edx
  xsave (%rsp)
  mov %rbx, %rdi
  call on_detour
  mov $0xe6, %eax
  xor %edx, %edx
  xrstor (%rsp)

  mov 168(%rbx), %rax
  mov %rax, 1032(%rbx)
  mov 176(%rbx), %rax
  mov %rax, 1024(%rbx)
  mov %rbx, %rsp
  .cfi_def_cfa_register %rsp
  .set place, 40
  .irp r, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
  mov place(%rsp), %\r
  .cfi_restore %\r
  .set place, place + 8
  .endr
  add $1024, %rsp
  .cfi_adjust_cfa_offset -1024
  popfq
  .cfi_adjust_cfa_offset -8
  ret $128
  .cfi_endproc
  .size enter_detour, . - enter_detour

  .balign 64
library_thunks:
  .skip 8192, 0xcc
  .popsection
)");

namespace hblsim::preload {
namespace {

constexpr std::size_t kThunkBytes = 128;
constexpr std::size_t kThunksBytes = 8192;
constexpr std::size_t kJumpBytes = 5;
constexpr std::size_t kShortJumpBytes = 2;
constexpr std::uint8_t kJump = 0xe9;
constexpr std::uint8_t kShortJump = 0xeb;
constexpr std::uint8_t kSetDirection = 0xfd;
constexpr greg_t kDirectionFlag = 0x400;

// Instructions that are to go at `origin`.
struct Code {
  Code& add(std::span<const std::uint8_t> more) {
    std::ranges::copy(more, &bytes[size]);
    size += more.size();
    return *this;
  }
  Code& add(std::initializer_list<std::uint8_t> more) { return add(std::span(more)); }
  template <class Number>
  Code& add_number(Number value) {
    return add({reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }
  Code& jump(std::uintptr_t to) {
    return add({kJump}).add_number(static_cast<std::uint32_t>(to - (end() + 4)));
  }
  std::uintptr_t end() const { return origin + size; }

  // Through this file, Linux lets a process write to its own private copy of its code.
  bool write() const {
    const long memory = sys(SYS_open, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
    const long written = sys(SYS_pwrite64, memory, bytes.data(), size, origin);
    sys(SYS_close, memory);
    return written == static_cast<long>(size);
  }
  // For a program that can no longer open that file.
  bool write_in_place() const {
    const std::uintptr_t page = origin / kPageBytes * kPageBytes;
    if (sys(SYS_mprotect, page, end() - page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
      return false;
    std::copy_n(bytes.begin(), size, reinterpret_cast<volatile std::uint8_t*>(origin));
    return sys(SYS_mprotect, page, end() - page, PROT_READ | PROT_EXEC) == 0;
  }
  // Not by memcmp, which may have a detour itself.
  bool is_written() const {
    const auto* const code = reinterpret_cast<const volatile std::uint8_t*>(origin);
    std::size_t same = 0;
    while (same < size && code[same] == bytes[same]) ++same;
    return same == size;
  }

  std::uintptr_t origin = 0;
  std::size_t size = 0;
  std::array<std::uint8_t, kThunkBytes> bytes{};
};

Code instruction_at(std::uintptr_t address, const Decoded& decoded) {
  return Code{address}.add({original_code(address), decoded.instruction.length});
}

struct Patch {
  // Other code may since have been loaded there.
  bool is_at(std::uintptr_t address) const {
    return original.origin == address && replacement.is_written();
  }

  Code original;
  Code replacement;
};

struct Detour {
  DetourHandler handler = nullptr;  // null once it is taken out
  Patch site;
  Patch host;  // empty if the site has room for the jump
  std::uintptr_t moved_host = 0;
};

// A signal handler may have interrupted a thunk, so none is used twice.
std::array<Detour, kThunksBytes / kThunkBytes> all_detours;
std::size_t detour_count = 0;
std::uintptr_t program_thunks = 0;

std::span<Detour> detours() { return std::span(all_detours).first(detour_count); }

Detour* detour_at(std::uintptr_t address) {
  const std::span all = detours();
  const auto found = std::ranges::find_if(all, [&](const Detour& each) {
    return each.handler != nullptr && (each.site.is_at(address) || each.host.is_at(address));
  });
  return found != all.end() ? &*found : nullptr;
}

bool in_reach(std::uintptr_t from, std::uintptr_t to) {
  return std::max(from, to) - std::min(from, to) < 0x7f00'0000;
}

// Libraries lie near the shim. The program's thunks go just under it, where Linux puts nothing, so
// that none of its own addresses move. Zero if there is no place.
std::uintptr_t thunks_for(std::uintptr_t address) {
  const auto near_libraries = reinterpret_cast<std::uintptr_t>(library_thunks);
  if (in_reach(address, near_libraries)) return near_libraries;
  if (program_thunks == 0) {
    const std::uintptr_t place = getauxval(AT_PHDR) / kPageBytes * kPageBytes - 8 * kThunksBytes;
    const long mapped = sys(SYS_mmap, place, kThunksBytes, PROT_READ | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
    if (mapped > 0) program_thunks = mapped;
  }
  return in_reach(address, program_thunks) ? program_thunks : 0;
}

// Null for code that has no unwind table, and so may be a JIT's, or data.
const void* function_of(std::uintptr_t address) {
  return _Unwind_FindEnclosingFunction(reinterpret_cast<void*>(address + 1));
}

bool can_be_host(std::uintptr_t address, const ZydisDecodedInstruction& instruction) {
  const bool is_jump = instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
  return instruction.length > kJumpBytes && !is_jump &&
         (instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0 &&
         std::ranges::none_of(detours(), [&](const Detour& used) {
           return used.host.original.origin == address || used.site.original.origin == address;
         });
}

// In the site's function or the next, from the function's start, since x86 cannot be read
// backwards. One after the site is less likely to be in a loop with it.
Code find_host(std::uintptr_t site) {
  const std::uintptr_t from = site + kShortJumpBytes - 1;
  Code found;
  Decoded decoded;
  for (auto at = reinterpret_cast<std::uintptr_t>(function_of(site));
       at <= from + INT8_MAX && decoded.decode(at); at += decoded.instruction.length) {
    const bool near = at - INT8_MIN >= from;
    if (near && can_be_host(at, decoded.instruction) && function_of(at) != nullptr) {
      found = instruction_at(at, decoded);
      if (at > site) break;
    }
    // The code may end with this page.
    if (at > site && (at + 2 * ZYDIS_MAX_INSTRUCTION_LENGTH) / kPageBytes != site / kPageBytes &&
        function_of(at + decoded.instruction.length) == nullptr) {
      break;
    }
  }
  return found;
}

Code write_thunk(Detour& detour, std::uintptr_t origin) {
  constexpr std::uint8_t kSkipRedZone = 0x80;
  Code thunk{origin};
  thunk.add({0x48, 0x8d, 0x64, 0x24, kSkipRedZone});  // lea -128(%rsp), %rsp
  if (const Code& host = detour.host.original; host.size != 0) {
    Code back{thunk.end() + 8};
    back.add({0x9d, 0xfc});                              // popfq; cld
    back.add({0x48, 0x8d, 0xa4, 0x24}).add_number(128);  // lea 128(%rsp), %rsp
    detour.moved_host = back.end();
    back.add(std::span(host.bytes).first(host.size)).jump(host.end());

    thunk.add({0x9c, 0xf6, 0x44, 0x24, 0x01, kDirectionFlag >> 8});  // pushfq; testb $4, 1(%rsp)
    thunk.add({0x74, static_cast<std::uint8_t>(back.size)});         // jz
    thunk.add(std::span(back.bytes).first(back.size)).add({0x9d});   // popfq
  }
  thunk.add({0xff, 0x35}).add_number(6);  // push 6(%rip)
  thunk.add({0xff, 0x25}).add_number(8);  // jmp *8(%rip)
  return thunk.add_number(detour.site.original.origin).add_number(&enter_detour[0]);
}

bool may_patch(const ucontext_t& context) {
  // A runtime with stacks of its own has left no room on them.
  stack_t signal_stack{};
  sys(SYS_sigaltstack, nullptr, &signal_stack);
  const bool in_signal_stack = (signal_stack.ss_flags & SS_ONSTACK) != 0;
  return settings().fast_paths && settings().cpu_scale == 0 && !session.under_valgrind &&
         !session.escaped && detour_count < all_detours.size() && __builtin_cpu_supports("avx") &&
         !in_signal_stack && (context.uc_mcontext.gregs[REG_EFL] & kDirectionFlag) == 0 &&
         !being_debugged() && function_of(context.uc_mcontext.gregs[REG_RIP]) != nullptr;
}

void take_out(Detour& detour) {
  detour.handler = nullptr;
  for (const Patch* patch : {&detour.site, &detour.host}) {
    if (patch->original.size != 0 && patch->replacement.is_written() && !patch->original.write() &&
        !patch->original.write_in_place())
      die("cannot restore the instruction at %#lx", patch->original.origin);
  }
}

}  // namespace

extern "C" [[gnu::used]] void on_detour(ucontext_t& context) {
  const int error = errno;
  const std::uintptr_t address = context.uc_mcontext.gregs[REG_RIP];
  const Detour* const detour = detour_at(address);
  if (detour != nullptr && !detour->handler(context)) remove_detour(address);
  errno = error;
}

void add_detour(const ucontext_t& context, DetourHandler handler) {
  const std::uintptr_t address = context.uc_mcontext.gregs[REG_RIP];
  Decoded decoded;
  if (!may_patch(context) || !decoded.decode(address) ||
      decoded.instruction.length < kShortJumpBytes || thunks_for(address) == 0) {
    return;
  }
  remove_detour(address);
  const std::uintptr_t thunk = thunks_for(address) + detour_count * kThunkBytes;
  Detour detour{handler, {instruction_at(address, decoded), {address}}};
  if (decoded.instruction.length >= kJumpBytes) {
    detour.site.replacement.jump(thunk);
  } else {
    const Code host = find_host(address);
    if (host.size == 0) return;
    detour.host = {host, Code{host.origin}.add({kSetDirection}).jump(thunk)};
    detour.site.replacement.add(
        {kShortJump, static_cast<std::uint8_t>(host.origin + 1 - (address + kShortJumpBytes))});
  }
  if (!write_thunk(detour, thunk).write()) return;
  Detour& added = all_detours[detour_count++] = detour;
  if (!added.host.replacement.write() || !added.site.replacement.write()) take_out(added);
}

void remove_detour(std::uintptr_t address) {
  if (Detour* const detour = detour_at(address)) take_out(*detour);
}

void remove_all_detours() {
  // Its code may have been unloaded since.
  for (Detour& detour : detours()) {
    if (detour.handler != nullptr && function_of(detour.site.original.origin) != nullptr)
      take_out(detour);
  }
}

const std::uint8_t* original_code(std::uintptr_t address) {
  const Detour* const detour = detour_at(address);
  if (detour == nullptr) return reinterpret_cast<const std::uint8_t*>(address);
  return (detour->site.original.origin == address ? detour->site : detour->host)
      .original.bytes.data();
}

bool is_detour_code(std::uintptr_t address) {
  return (program_thunks != 0 && address - program_thunks < kThunksBytes) ||
         std::ranges::any_of(detours(), [&](const Detour& each) {
           return each.handler != nullptr && address == each.host.original.origin + 1;
         });
}

bool on_moved_instruction_fault(ucontext_t& context) {
  greg_t& at = context.uc_mcontext.gregs[REG_RIP];
  const std::span all = detours();
  const auto found = std::ranges::find(all, static_cast<std::uintptr_t>(at), &Detour::moved_host);
  if (at == 0 || found == all.end()) return false;
  if (found->handler != nullptr) take_out(*found);
  at = static_cast<greg_t>(found->host.original.origin);
  return true;
}

}  // namespace hblsim::preload
