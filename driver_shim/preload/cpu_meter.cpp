#include "driver_shim/preload/cpu_meter.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "driver_shim/preload/lockstep.h"

// Each faults at its first instruction, and the handler goes on at the return.
extern "C" {
[[gnu::visibility("hidden")]] void make_page_fault(), make_protection_fault(), after_fault();
}
asm(R"(
  .pushsection .text
make_page_fault:
  movb 0, %al
make_protection_fault:
  hlt
after_fault:
  ret
  .popsection
)");

namespace hblsim::preload {
namespace {

// An entry costs more or less than its median, so a stretch can come out negative. That offsets
// the next one, since dropping it would charge the noise.
constexpr long kMostCreditNs = 1000;

struct Meter {
  bool running = false;
  long since_ns = 0;
  long stretch_ns = 0;  // the last one, with the cost of its entry
  long gathered_ns = 0;
};
constinit thread_local Meter meter;

std::array<long, 4> entry_ns{};
bool calibrated = false;

void calibrate(Entry entry, void (*enter)()) {
  std::array<long, 63> samples{};
  for (long& sample : samples) {
    start_cpu_meter();
    enter();  // twice, so that the stretch also holds the way back
    enter();
    sample = meter.stretch_ns;
    stop_cpu_meter(Entry::kCall);
  }
  std::ranges::nth_element(samples, &samples[samples.size() / 2]);
  entry_ns[static_cast<std::size_t>(entry)] = samples[samples.size() / 2];
}

}  // namespace

long cpu_time_ns() {
  timespec time{};
  sys(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void reset_cpu_meter() {
  if (settings().cpu_scale == 0) return;
  if (!session.under_valgrind && !std::exchange(calibrated, true)) {
    calibrate(Entry::kCall, [] {
      stop_cpu_meter(Entry::kCall);
      start_cpu_meter();
    });
    calibrate(Entry::kSignal, [] { getppid(); });
    calibrate(Entry::kPageFault, make_page_fault);
    calibrate(Entry::kProtectionFault, make_protection_fault);
  }
  meter = {};
}

bool start_cpu_meter() {
  if (self.slot == nullptr || settings().cpu_scale == 0 || meter.running) return false;
  meter.since_ns = cpu_time_ns();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return meter.running = true;
}

bool stop_cpu_meter(Entry entry) {
  if (!std::exchange(meter.running, false)) return false;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (entry == Entry::kSingleStep) return true;
  meter.stretch_ns = cpu_time_ns() - meter.since_ns;
  meter.gathered_ns += meter.stretch_ns - entry_ns[static_cast<std::size_t>(entry)];
  meter.gathered_ns = std::max(meter.gathered_ns, -kMostCreditNs);
  return true;
}

channel::Picoseconds take_cpu_time() {
  if (meter.gathered_ns <= 0) return 0;
  const auto gathered_ns = static_cast<double>(std::exchange(meter.gathered_ns, 0));
  return static_cast<channel::Picoseconds>(gathered_ns * 1000 * settings().cpu_scale);
}

bool on_calibration_fault(ucontext_t& context) {
  greg_t& at = context.uc_mcontext.gregs[REG_RIP];
  const auto end = reinterpret_cast<greg_t>(after_fault);
  if (at < reinterpret_cast<greg_t>(make_page_fault) || at >= end) return false;
  at = end;
  return true;
}

}  // namespace hblsim::preload
