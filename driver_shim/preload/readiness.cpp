// poll, select and epoll. Fake descriptors need nothing special: they are pipes, and really ready.
#include <alloca.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/descriptors.h"

namespace hblsim::preload {
namespace {

// The descriptors that epoll sets of this process have held and that led outside the run, each
// plus one. The last place also stands for any that did not fit.
std::array<std::atomic<int>, 64> outside_in_epoll;

// How long a call may wait, and under which signal mask.
struct Limit {
  const timespec* pointer() const { return is_set ? &span : nullptr; }

  bool is_set;
  timespec span;  // what is left of it, afterwards
  const SignalSet* mask;
};

Limit limit_of(const timespec* span, const SignalSet* mask) {
  return {span != nullptr, span != nullptr ? *span : timespec{}, mask};
}

Limit limit_in_ms(int count, const SignalSet* mask = nullptr) {
  return {count >= 0, {count / 1000, count % 1000 * 1'000'000L}, mask};
}

// `test` never blocks. `any` applies a predicate to the descriptors: to all, or to those found
// ready.
template <class Test, class Any>
long wait_until_ready(const char* what, Limit& limit, Test test, Any any) {
  if (!is_valid(limit.pointer())) return -EINVAL;
  const std::uint64_t handled = signals_handled();
  long ready = 0;
  const auto attempt = [&] {
    ready = test();
    if (ready == -EINTR) ready = 0;
    return ready != 0;
  };
  catch_up();
  if (attempt()) {
    charge(settings().syscall);
    return ready;
  }
  const TemporaryMask scope(limit.mask);
  if (span_of(limit.pointer()) == 0 && signals_handled() == handled) {
    note_empty_poll();
    return 0;
  }
  channel::Wait wait = waiting_for_io(what, deadline_after(limit.pointer()));
  wait.outside = any(false, &Descriptor::leads_outside);
  const int error = block(wait, OnSignal::kFail, attempt, handled);
  if (wait.deadline != channel::kNoDeadline) limit.span = time_until(wait.deadline);
  if (ready > 0 && wait.outside && any(true, &Descriptor::has_outside_peer)) report_outside_input();
  return error == EINTR ? -EINTR : ready;
}

long poll_for(const SystemCall& call, Limit& limit) {
  const std::span entries(call.arg<pollfd*>(0), call.arg<unsigned>(1));
  return wait_until_ready(
      "poll", limit, [&] { return sys(SYS_poll, entries.data(), entries.size(), 0); },
      [&](bool only_ready, auto predicate) {
        return std::ranges::any_of(entries, [&](const pollfd& entry) {
          return (!only_ready || entry.revents != 0) && (Descriptor(entry.fd).*predicate)();
        });
      });
}

long select_for(const SystemCall& call, Limit& limit) {
  int count = call.arg<int>(0);
  if (count < 0) return -EINVAL;
  // Linux reads no further than its table of descriptors goes, and programs rely on that.
  if (count > FD_SETSIZE) count = static_cast<int>(std::min<long>(count, status_field("FDSize:")));
  const std::size_t words = (count + NFDBITS - 1) / NFDBITS;
  auto* const found = static_cast<fd_mask*>(alloca((3 * words + 1) * sizeof(fd_mask)));
  const auto given = [&](std::size_t set) { return call.arg<fd_mask*>(1 + set); };
  const auto test = [&] {
    for (std::size_t i = 0; i < 3 * words; ++i) {
      found[i] = given(i / words) != nullptr ? given(i / words)[i % words] : 0;
    }
    timeval no_wait{};
    return sys(SYS_select, count, found, found + words, found + 2 * words, &no_wait);
  };
  const auto any = [&](bool only_ready, auto predicate) {
    for (std::size_t set = 0; set < 2; ++set) {
      const fd_mask* const bits = only_ready ? found + set * words : given(set);
      for (int fd = 0; fd < count && bits != nullptr; ++fd) {
        if ((bits[fd / NFDBITS] >> fd % NFDBITS & 1) != 0 && (Descriptor(fd).*predicate)())
          return true;
      }
    }
    return false;
  };
  const long ready = wait_until_ready("select", limit, test, any);
  for (std::size_t i = 0; i < 3 * words && ready >= 0; ++i) {
    if (given(i / words) != nullptr) given(i / words)[i % words] = ready > 0 ? found[i] : 0;
  }
  return ready;
}

long epoll_for(const SystemCall& call, Limit limit) {
  return wait_until_ready(
      "epoll_wait", limit,
      [&] { return sys(SYS_epoll_wait, call.args[0], call.args[1], call.args[2], 0); },
      [](bool only_ready, auto predicate) {
        return outside_in_epoll.back() != 0 ||
               std::ranges::any_of(outside_in_epoll, [&](int place) {
                 return place != 0 && (!only_ready || is_ready(place - 1, POLLIN)) &&
                        (Descriptor(place - 1).*predicate)();
               });
      });
}

long change_epoll_set(const SystemCall& call) {
  const long result = call.run();
  if (result != 0 || call.arg<int>(1) == EPOLL_CTL_DEL) return result;
  const int fd = call.arg<int>(2);
  if (Descriptor(fd).leads_outside()) {
    for (std::atomic<int>& place : outside_in_epoll) {
      int held = 0;
      if (place.compare_exchange_strong(held, fd + 1) || held == fd + 1) break;
    }
  }
  if (in_lockstep()) preload::call(Op::kSent);
  return result;
}

// ppoll and select write back the time that is left.
long wait_with_timespec(const SystemCall& call, long (*wait_for)(const SystemCall&, Limit&),
                        timespec* span, const SignalSet* mask) {
  Limit limit = limit_of(span, mask);
  const long result = wait_for(call, limit);
  if (span != nullptr && std::memcmp(span, &limit.span, sizeof *span) != 0) *span = limit.span;
  return result;
}

long select_with_timeval(const SystemCall& call) {
  auto* const given = call.arg<timeval*>(4);
  if (given == nullptr) return wait_with_timespec(call, select_for, nullptr, nullptr);
  timespec span{given->tv_sec + given->tv_usec / 1'000'000, given->tv_usec % 1'000'000 * 1000};
  const long result = wait_with_timespec(call, select_for, &span, nullptr);
  *given = {span.tv_sec, span.tv_nsec / 1000};
  return result;
}

}  // namespace

Served serve_readiness_call(SystemCall& call) {
  if (call.number == SYS_epoll_ctl) return change_epoll_set(call);
  if (!in_lockstep()) return {};
  switch (call.number) {
    case SYS_poll: {
      Limit limit = limit_in_ms(call.arg<int>(2));
      return poll_for(call, limit);
    }
    case SYS_ppoll:
      return wait_with_timespec(call, poll_for, call.arg<timespec*>(2),
                                call.arg<const SignalSet*>(3));
    case SYS_select:
      return select_with_timeval(call);
    case SYS_pselect6:
      return wait_with_timespec(call, select_for, call.arg<timespec*>(4),
                                call.args[5] != 0 ? *call.arg<const SignalSet**>(5) : nullptr);
    case SYS_epoll_wait:
      return epoll_for(call, limit_in_ms(call.arg<int>(3)));
    case SYS_epoll_pwait:
      return epoll_for(call, limit_in_ms(call.arg<int>(3), call.arg<const SignalSet*>(4)));
    case SYS_epoll_pwait2:
      return epoll_for(call, limit_of(call.arg<const timespec*>(3), call.arg<const SignalSet*>(4)));
    default:
      return {};
  }
}

}  // namespace hblsim::preload
