#include <fmt/core.h>
#include <sched.h>

#include <charconv>
#include <stdexcept>

#include "driver_shim/host/host.h"
#include "sim/config/text.h"

namespace hblsim::host {

void Params::declare(ParamTable& table) {
  constexpr double kSecondNs = 1e9;
  const auto add = [&](const char* source, const char* key, decltype(Param::value) value,
                       double min, double max, const char* meaning) {
    table.declare({key, value, min, max, Basis::kAssumed, source, meaning});
  };
  const char* const cost = "typical of an x86-64 server";
  add(cost, "host.store_ns", &store, 0, kSecondNs, "CPU time for a store to a register");
  add(cost, "host.load_ns", &load, 1, kSecondNs, "CPU time for a load of a queue index");
  add(cost, "host.clock_read_ns", &clock_read, 1, kSecondNs, "CPU time to read a clock");
  add(cost, "host.syscall_ns", &syscall, 1, kSecondNs,
      "CPU time for a request to a driver, a wake-up, or a call that finds nothing");
  add(cost, "host.socket_send_ns", &socket_send, 0, kSecondNs,
      "further CPU time to connect or write to a socket");

  const char* const own = "a setting of the simulator";
  add(own, "host.cpu_scale", &cpu_scale, 0, 1000,
      "simulated time for each second that a program computes; if not 0, runs do not repeat");
  add(own, "host.quantum_ns", &quantum, 0, kSecondNs,
      "how far a thread's clock may run ahead of the model");
  add(own, "host.poll_deadline_min_ns", &poll_deadline_min, 1, kSecondNs,
      "how long an idle poller is parked at first");
  add(own, "host.poll_deadline_max_ns", &poll_deadline_max, 1, 1000 * kSecondNs,
      "how long an idle poller is parked at most");
  add(own, "host.wake_interval_ns", &wake_interval, 0, kSecondNs,
      "least time that a poller stays parked: faster to simulate, but completions are seen late");
  add(own, "host.tsc_mhz", &tsc_mhz, 1, 100'000, "rate of the counter that rdtsc reads");
  add(own, "host.trap_rdtsc", &trap_rdtsc, 0, 1, "whether rdtsc reads simulated time");
  add(own, "host.park_spinners", &park_spinners, 0, 1,
      "whether loops that spin on ordinary memory are found and parked");
  add(own, "host.stuck_after_ns", &stuck_after, 0, 1e6 * kSecondNs,
      "wall time with no movement before the run says what it waits for; 0 for never");
}

Cpu Cpu::parse(std::string_view text) {
  if (text == "auto") return {Mode::kAuto};
  if (text == "none") return {Mode::kNone};
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw std::invalid_argument(
        fmt::format("--cpu takes auto, none or the number of a core, not '{}'{}", text,
                    did_you_mean(text, {"auto", "none"})));
  }
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(number, &allowed)) {
    throw std::invalid_argument(
        fmt::format("--cpu {}: this process may not run on that core", number));
  }
  return {Mode::kFixed, number};
}

}  // namespace hblsim::host
