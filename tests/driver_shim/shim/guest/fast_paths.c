// What a program could notice of the shim's fast paths. Each case says on standard error whether
// the fast path was taken.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "tests/driver_shim/shim/guest/case.h"
#include "tests/driver_shim/shim/guest/traffic.h"

enum { kMappedBytes = 1 << 21 };

static bool has_shared_pages(void) {
  FILE* const maps = fopen("/proc/self/maps", "r");
  CHECK(maps);
  bool found = false;
  for (char line[512]; !found && fgets(line, sizeof line, maps);)
    found = strstr(line, "hblsim-dma");
  fclose(maps);
  return found;
}

// Leaves the first buffer of both ends full of this.
enum { kFill = 0x5A };
static uint8_t* stream(void) {
  connect_both();
  for (int i = 0; i < 400; ++i) {
    post_write(0, i == 399 ? kFill : (uint8_t)i);
    CHECK(await_completion(0) == IBV_WC_SUCCESS &&
          far.buffers[0][kBytes - 1] == near.buffers[0][0]);
  }
  if (has_shared_pages()) fputs("fast path\n", stderr);
  return (uint8_t*)far.buffers;
}

CASE(streamed_then_forked) {
  uint8_t* const pages = stream();
  const pid_t child = fork();
  if (child == 0) _exit(pages[0]++ == kFill ? 0 : 1);
  CHECK(finish_process(child) == 0 && pages[0] == kFill);
  post_write(0, 1);
  CHECK(await_completion(0) == IBV_WC_SUCCESS && pages[kBytes - 1] == 1);
}

CASE(streamed_then_discarded) {
  uint8_t* const pages = stream();
  CHECK(madvise(pages, 4096, MADV_DONTNEED) == 0 && pages[0] == 0 && pages[4096] == kFill);
}

// This fails unless the pages are one mapping with their neighbours again.
CASE(streamed_then_moved) {
  uint8_t* const pages = stream();
  const uint8_t* const moved = mremap(pages, kMappedBytes, 64UL * kMappedBytes, MREMAP_MAYMOVE);
  CHECK(moved != MAP_FAILED && moved[kBytes - 1] == kFill);
}

CASE(streamed_then_deregistered) {
  const uint8_t* const pages = stream();
  CHECK(ibv_dereg_mr(near.region) == 0 && ibv_dereg_mr(far.region) == 0);
  CHECK(!has_shared_pages() && pages[kBytes - 1] == kFill);
}

// Waits for `*flag == value`, and then stores that to `*copy`. Each instruction of the loop is too
// short for a jump, so a patch moves the long one, which gives the result.
long spin_and_copy(const volatile uint8_t* flag, uint8_t value, volatile uint8_t* copy);
extern const char copying_store[], end_of_spin[];
__asm__(
    ".text\n"
    "spin_and_copy: .cfi_startproc\n"
    "1: movzbl (%rdi), %eax; cmp %sil, %al; jne 1b\n"
    "copying_store: mov %al, (%rdx)\n"
    "movq $123456, %rax; ret\n"
    "end_of_spin: .cfi_endproc\n");

static uint64_t code_sum(void) {
  uint64_t sum = 0;
  for (const volatile char* at = (const char*)spin_and_copy; at != end_of_spin; ++at)
    sum = 31 * sum + (uint8_t)*at;
  return sum;
}

static void spin_for(uint8_t value, volatile uint8_t* copy) {
  post_write(0, value);
  CHECK(spin_and_copy(&far.buffers[0][kBytes - 1], value, copy) == 123456 && *copy == value);
  CHECK(await_completion(0) == IBV_WC_SUCCESS);
}

static void spin_often(void) {
  const uint64_t as_written = code_sum();
  connect_both();
  uint8_t copy = 0;
  for (uint8_t value = 1; value <= 100; ++value) spin_for(value, &copy);
  if (code_sum() != as_written) fputs("fast path\n", stderr);
}

CASE(spun_then_out_of_descriptors) {
  const uint64_t as_written = code_sum();
  spin_often();
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
  // A loop that no longer waits loses its patch.
  const uint8_t flag = 1;
  uint8_t copy = 0;
  for (int i = 0; i < 1000; ++i) CHECK(spin_and_copy(&flag, 1, &copy) == 123456);
  CHECK(copy == 1 && code_sum() == as_written);
}

static sigjmp_buf after_fault;
static void on_fault(int signal, siginfo_t* info, void* context) {
  (void)info;
  const greg_t at = ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  siglongjmp(after_fault, at == (greg_t)copying_store ? signal : -1);
}

CASE(spun_then_faulted) {
  spin_often();
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  void* const forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
  const int signal = sigsetjmp(after_fault, 1);
  if (signal == 0) spin_for(200, forbidden);
  CHECK(signal == SIGSEGV);
}
