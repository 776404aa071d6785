// poll, select and epoll. Fake descriptors need nothing special: they are pipes, and really ready.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <algorithm>
#include <cstring>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/hook.h"

namespace hblsim::preload {
namespace {

// Whether any epoll set of this process has held a descriptor that leads outside the run.
std::atomic<bool> epoll_leads_outside = false;

// `test` never blocks, and returns the kernel's kind of result.
template <class Test, class LeadsOutside>
int wait_until_ready(const char* what, const timespec* limit, const sigset_t* mask, Test test,
                     LeadsOutside leads_outside) {
  if (!is_valid(limit)) return fail(EINVAL);
  const std::uint64_t handled = signals_handled();
  pthread_testcancel();
  catch_up();
  long ready = test();
  if (ready != 0) {
    charge(settings().syscall);
    return static_cast<int>(libc_result(ready));
  }
  const TemporaryMask scope(mask);
  if (span_of(limit) == 0 && signals_handled() == handled) {
    note_empty_poll();
    return 0;
  }
  channel::Wait wait = waiting_for_io(what, deadline_after(limit));
  wait.outside = leads_outside();
  const int error = block(
      wait, OnSignal::kFail, [&] { return (ready = test()) != 0; }, handled);
  return error == EINTR ? fail(EINTR) : static_cast<int>(libc_result(ready));
}

long unless_interrupted(long result) { return result == -EINTR ? 0 : result; }

struct Milliseconds {
  explicit Milliseconds(int count)
      : span{count / 1000, count % 1000 * 1'000'000L}, set(count >= 0) {}
  const timespec* limit() const { return set ? &span : nullptr; }
  timespec span;
  bool set;
};

}  // namespace

HOOK(int, ppoll, (pollfd * entries, nfds_t count, const timespec* limit, const sigset_t* mask)) {
  if (!in_lockstep()) return REAL(ppoll)(entries, count, limit, mask);
  return wait_until_ready(
      "poll", limit, mask, [&] { return unless_interrupted(sys(SYS_poll, entries, count, 0)); },
      [&] {
        return std::any_of(entries, entries + count, [](const pollfd& entry) {
          return Descriptor(entry.fd).leads_outside();
        });
      });
}

HOOK(int, __ppoll_chk,
     (pollfd * entries, nfds_t count, const timespec* limit, const sigset_t* mask,
      std::size_t size)) {
  if (size / sizeof(pollfd) < count) __chk_fail();
  return hook_ppoll(entries, count, limit, mask);
}

HOOK(int, poll, (pollfd * entries, nfds_t count, int limit_ms)) {
  return in_lockstep() ? hook_ppoll(entries, count, Milliseconds(limit_ms).limit(), nullptr)
                       : REAL(poll)(entries, count, limit_ms);
}

HOOK(int, __poll_chk, (pollfd * entries, nfds_t count, int limit_ms, std::size_t size)) {
  if (size / sizeof(pollfd) < count) __chk_fail();
  return hook_poll(entries, count, limit_ms);
}

HOOK(int, pselect,
     (int count, fd_set* reads, fd_set* writes, fd_set* errors, const timespec* limit,
      const sigset_t* mask)) {
  if (!in_lockstep() || count < 0 || count > FD_SETSIZE) {
    return outside_lockstep(
        [&] { return REAL(pselect)(count, reads, writes, errors, limit, mask); });
  }
  const std::array<fd_set*, 3> given{reads, writes, errors};
  const std::size_t bytes = (count + NFDBITS - 1) / NFDBITS * sizeof(fd_mask);
  std::array<fd_set, 3> wanted{};
  std::array<fd_set, 3> found{};
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i] != nullptr) std::memcpy(&wanted[i], given[i], bytes);
  }
  const auto test = [&] {
    found = wanted;
    timeval no_wait{};
    return unless_interrupted(sys(SYS_select, count, &found[0], &found[1], &found[2], &no_wait));
  };
  const auto leads_outside = [&] {
    for (int fd = 0; fd < count; ++fd) {
      const bool asked = FD_ISSET(fd, &wanted[0]) || FD_ISSET(fd, &wanted[1]);
      if (asked && Descriptor(fd).leads_outside()) return true;
    }
    return false;
  };
  const int ready = wait_until_ready("select", limit, mask, test, leads_outside);
  if (ready == 0) found = {};
  for (std::size_t i = 0; i < given.size() && ready >= 0; ++i) {
    if (given[i] != nullptr) std::memcpy(given[i], &found[i], bytes);
  }
  return ready;
}

HOOK(int, select, (int count, fd_set* reads, fd_set* writes, fd_set* errors, timeval* limit)) {
  if (!in_lockstep()) return REAL(select)(count, reads, writes, errors, limit);
  if (limit == nullptr) return hook_pselect(count, reads, writes, errors, nullptr, nullptr);
  const timespec span{limit->tv_sec + limit->tv_usec / 1'000'000,
                      limit->tv_usec % 1'000'000 * 1000};
  if (!is_valid(&span)) return fail(EINVAL);
  const Picoseconds deadline = deadline_after(&span);
  const int ready = hook_pselect(count, reads, writes, errors, &span, nullptr);
  const timespec left = time_until(deadline);
  if (deadline != channel::kNever) *limit = {left.tv_sec, left.tv_nsec / 1000};
  return ready;
}

HOOK(int, epoll_ctl, (int set, int operation, int fd, epoll_event* event)) {
  const int result = REAL(epoll_ctl)(set, operation, fd, event);
  if (result != 0 || operation == EPOLL_CTL_DEL || attach() == nullptr) return result;
  if (Descriptor(fd).leads_outside()) epoll_leads_outside = true;
  if (in_lockstep()) call(Op::kSent);
  return result;
}

HOOK(int, epoll_pwait2,
     (int set, epoll_event* events, int room, const timespec* limit, const sigset_t* mask)) {
  if (!in_lockstep()) return REAL(epoll_pwait2)(set, events, room, limit, mask);
  return wait_until_ready(
      "epoll_wait", limit, mask,
      [&] { return unless_interrupted(sys(SYS_epoll_wait, set, events, room, 0)); },
      [] { return epoll_leads_outside.load(); });
}

HOOK(int, epoll_pwait,
     (int set, epoll_event* events, int room, int limit_ms, const sigset_t* mask)) {
  return in_lockstep() ? hook_epoll_pwait2(set, events, room, Milliseconds(limit_ms).limit(), mask)
                       : REAL(epoll_pwait)(set, events, room, limit_ms, mask);
}

HOOK(int, epoll_wait, (int set, epoll_event* events, int room, int limit_ms)) {
  return hook_epoll_pwait(set, events, room, limit_ms, nullptr);
}

}  // namespace hblsim::preload
