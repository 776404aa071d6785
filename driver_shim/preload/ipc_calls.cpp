// File locks, System V semaphores and messages, POSIX message queues, and asynchronous I/O.
#include <fcntl.h>
#include <mqueue.h>
#include <sys/file.h>
#include <sys/msg.h>
#include <sys/sem.h>

#include <algorithm>
#include <span>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"

namespace hblsim::preload {
namespace {

using channel::kNoDeadline;

// Whatever succeeds here may end another thread's wait.
long announce(long result) {
  if (result >= 0) {
    note_progress();
    call(Op::kSent);
  } else {
    note_empty_poll();
  }
  return result;
}

// For a call that blocks unless an argument has a flag.
long wait_unless(SystemCall& call, std::size_t index, long flag, const char* what,
                 OnSignal on_signal, int busy) {
  catch_up();
  if ((call.args[index] & flag) != 0) return announce(call.run());
  call.args[index] |= flag;
  return announce(retry(call, what, kNoDeadline, on_signal, busy));
}

Served lock_range(SystemCall& call) {
  const int command = call.arg<int>(1);
  const bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
  if (!waits && command != F_SETLK && command != F_OFD_SETLK) return {};
  catch_up();
  if (!waits) return announce(call.run());
  call.args[1] = command == F_SETLKW ? F_SETLK : F_OFD_SETLK;
  return announce(retry(call, "a file lock", kNoDeadline, OnSignal::kMayRestart, EAGAIN));
}

long change_semaphores(SystemCall& call) {
  const auto* limit = call.number == SYS_semtimedop ? call.arg<const timespec*>(3) : nullptr;
  const std::span given(call.arg<const sembuf*>(1), call.arg<unsigned>(2));
  std::array<sembuf, 500> operations;  // Linux's usual limit
  if (given.size() > operations.size()) return -E2BIG;
  if (!is_valid(limit)) return -EINVAL;
  catch_up();
  const auto blocks = [](const sembuf& one) {
    return one.sem_op <= 0 && (one.sem_flg & IPC_NOWAIT) == 0;
  };
  if (std::ranges::none_of(given, blocks)) return announce(call.run());
  std::ranges::transform(given, operations.begin(), [](sembuf one) {
    one.sem_flg |= IPC_NOWAIT;
    return one;
  });
  call.set(1, operations.data());
  const long result = retry(call, "semop", deadline_after(limit), OnSignal::kFail, EAGAIN);
  return result == -ETIMEDOUT ? -EAGAIN : announce(result);
}

long use_message_queue(SystemCall& call) {
  const auto* limit = call.arg<const timespec*>(4);
  if (!is_valid(limit)) return -EINVAL;
  const timespec long_past{};
  call.set(4, &long_past);
  catch_up();
  return announce(retry(call, "a message queue", deadline_at(CLOCK_REALTIME, limit),
                        OnSignal::kMayRestart, ETIMEDOUT));
}

}  // namespace

Served serve_ipc_call(SystemCall& call) {
  if (call.number == SYS_io_uring_setup || call.number == SYS_io_setup) {
    report_escape("uses Linux's asynchronous I/O, which completes in wall time");
  }
  if (!in_lockstep()) return {};
  switch (call.number) {
    case SYS_flock:
      return wait_unless(call, 1, LOCK_NB, "a file lock", OnSignal::kMayRestart, EAGAIN);
    case SYS_fcntl:
      return lock_range(call);
    case SYS_semop:
    case SYS_semtimedop:
      return change_semaphores(call);
    case SYS_msgsnd:
      return wait_unless(call, 3, IPC_NOWAIT, "msgsnd", OnSignal::kFail, EAGAIN);
    case SYS_msgrcv:
      return wait_unless(call, 4, IPC_NOWAIT, "msgrcv", OnSignal::kFail, ENOMSG);
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive:
      return use_message_queue(call);
    default:
      return {};
  }
}

}  // namespace hblsim::preload
