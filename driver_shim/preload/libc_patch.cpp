#include "driver_shim/preload/libc_patch.h"

#include <link.h>
#include <sys/mman.h>
#include <unwind.h>

#include <array>
#include <cstring>
#include <span>

#include "driver_shim/preload/decode.h"
#include "driver_shim/preload/session.h"
#include "driver_shim/preload/traps.h"

extern "C" {
// Where to go on, and the mask. They come through memory, since memcheck would take a value that a
// handler puts in a register for undefined.
[[gnu::used]] constinit thread_local std::array<std::uint64_t, 2> deferred_mask{};
[[gnu::visibility("hidden")]] extern const char set_deferred_mask[];
}
asm(R"(
  .pushsection .text
set_deferred_mask:
  lea -128(%rsp), %rsp
  mov deferred_mask@gottpoff(%rip), %rcx
  pushq %fs:(%rcx)
  push %rdi
  push %rsi
  push %rdx
  pushq %fs:8(%rcx)
  mov $2, %edi  # SIG_SETMASK
  mov %rsp, %rsi
  mov $0, %edx
  mov $14, %eax  # rt_sigprocmask
  syscall
  pop %rdx
  pop %rdx
  pop %rsi
  pop %rdi
  pop %rcx
  lea 128(%rsp), %rsp
  jmp *%rcx
  .popsection
)");

namespace hblsim::preload {
namespace {

constexpr std::array<std::uint8_t, 2> kSyscall{0x0f, 0x05};
constexpr std::array<std::uint8_t, 2> kBreakpoint{0xcc, 0x90};

std::span<std::uint8_t> libc_code;

int find_libc_code(dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
  if (std::strstr(library->dlpi_name, "/libc.so") == nullptr) return 0;
  for (const Elf64_Phdr& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    libc_code = {reinterpret_cast<std::uint8_t*>(library->dlpi_addr + segment.p_vaddr),
                 segment.p_memsz};
  }
  return 1;
}

// The same two bytes also occur inside other instructions.
bool starts_instruction(std::uint8_t* place) {
  const auto* at = static_cast<const std::uint8_t*>(_Unwind_FindEnclosingFunction(place));
  Decoded decoded;
  while (at != nullptr && at < place && decoded.decode(reinterpret_cast<std::uintptr_t>(at))) {
    at += decoded.instruction.length;
  }
  return at == place;
}

}  // namespace

void patch_libc() {
  dl_iterate_phdr(find_libc_code, nullptr);
  static std::array<std::uint8_t*, 2048> sites;
  std::size_t count = 0;
  for (std::size_t i = 0; i + 1 < libc_code.size() && count < sites.size(); ++i) {
    std::uint8_t* const place = &libc_code[i];
    if (place[0] == kSyscall[0] && place[1] == kSyscall[1] && starts_instruction(place)) {
      sites[count++] = place;
    }
  }
  // Code that stops being executable is also dropped from valgrind's translations.
  const auto start = reinterpret_cast<std::uintptr_t>(libc_code.data());
  const auto protect = [&](int protection) {
    return channel::sys(SYS_mprotect, start - start % kPageBytes,
                        libc_code.size() + start % kPageBytes, protection) == 0;
  };
  if (count == 0 || !protect(PROT_READ | PROT_WRITE)) die("its system calls cannot be caught");
  for (std::uint8_t* site : std::span(sites).first(count)) {
    site[0] = kBreakpoint[0];
    site[1] = kBreakpoint[1];
  }
  protect(PROT_READ | PROT_EXEC);
  session.libc_patched = true;
}

bool is_patched_call(const ucontext_t& context) {
  const auto* site = reinterpret_cast<const std::uint8_t*>(context.uc_mcontext.gregs[REG_RIP] - 1);
  return site >= libc_code.data() && site < libc_code.data() + libc_code.size() &&
         site[0] == kBreakpoint[0] && site[1] == kBreakpoint[1];
}

void set_mask_after_return(ucontext_t& context, std::uint64_t mask) {
  greg_t& resume = context.uc_mcontext.gregs[REG_RIP];
  deferred_mask = {static_cast<std::uint64_t>(resume), mask};
  resume = reinterpret_cast<greg_t>(set_deferred_mask);
}

}  // namespace hblsim::preload
