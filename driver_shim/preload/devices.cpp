#include "driver_shim/preload/devices.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/interfaces.h"
#include "driver_shim/preload/ports.h"

namespace hblsim::preload {
namespace {

using channel::FakeFile;

// Whether closing a descriptor may release a fake file, or end someone's wait.
enum class Closing : std::uint8_t { kNothing, kStream, kFakeFile };

Closing closing(int fd) {
  if (!in_lockstep())
    return fake_file(fd) != nullptr && !session.joined ? Closing::kFakeFile : Closing::kNothing;
  const Descriptor descriptor(fd);
  if (descriptor.fake != nullptr) return Closing::kFakeFile;
  if (descriptor.is_socket() && !may_have_peer(fd)) return Closing::kNothing;
  return descriptor.is_stream() && !descriptor.standard ? Closing::kStream : Closing::kNothing;
}

Served close_and_tell(Closing what, const SystemCall& close) {
  if (what == Closing::kNothing) return {};
  if (!in_lockstep()) {
    const long result = close.run();
    channel::post(session.channel->notifications);
    return result;
  }
  catch_up();
  const long result = close.run();
  call(what == Closing::kFakeFile ? Op::kClosed : Op::kSent);
  return result;
}

Served control(int fd, unsigned request, std::uint64_t argument) {
  const bool generic =
      request == FIONBIO || request == FIOCLEX || request == FIONCLEX || request == FIOASYNC;
  const FakeFile* file = generic ? nullptr : fake_file(fd);
  if (file == nullptr) return {};
  join();
  note_progress();
  return call(Op::kIoctl, file->inode, request, argument).result;
}

// `attempt` gives EAGAIN until the file is readable.
template <class Attempt>
long await_event(int fd, const char* what, Attempt attempt) {
  const std::uint64_t handled = signals_handled();
  long result = attempt();
  if (result == -EAGAIN && is_nonblocking(fd)) {
    note_empty_poll();
  } else if (result == -EAGAIN) {
    const int error = block(
        waiting_for_io(what), OnSignal::kMayRestart,
        [&] { return is_ready(fd, POLLIN) && (result = attempt()) != -EAGAIN; }, handled);
    if (error != 0) result = -error;
  }
  if (result >= 0) note_progress();
  return result;
}

}  // namespace

const FakeFile* fake_file_with_inode(std::uint64_t inode) {
  if (inode == 0) return nullptr;
  for (const FakeFile& file : session.channel->files) {
    if (file.inode == inode) return &file;
  }
  return nullptr;
}

const FakeFile* fake_file(int fd) {
  if (session.channel->files.used == 0) return nullptr;
  return Descriptor(fd).fake;
}

long open_device(const char* path, int flags) {
  join();
  const TimeSlice slice;
  if (std::strlen(path) >= self.slot->text.size()) return -ENAMETOOLONG;
  stpcpy(self.slot->text.data(), path);
  note_progress();
  return call(Op::kOpen, flags).result;
}

long read_fake_file(int fd, const FakeFile& file, void* into, std::size_t bytes) {
  join();
  const std::uint64_t inode = file.inode;
  return await_event(fd, "a read of an event descriptor", [&] {
    return call(Op::kRead, inode, reinterpret_cast<std::uint64_t>(into), bytes).result;
  });
}

long write_fake_file(int fd, const FakeFile& file, const void* from, std::size_t bytes) {
  join();
  const std::uint64_t inode = file.inode;
  const auto write = [&](bool may_wait) {
    return call(Op::kWrite, inode, reinterpret_cast<std::uint64_t>(from), bytes, may_wait).result;
  };
  // In Linux the call keeps its file open, so it waits on if another thread closes the descriptor.
  long result = await_event(fd, "rdma_get_cm_event", [&] {
    const bool open = fake_file(fd) == &file && file.inode == inode;
    return open ? write(!is_nonblocking(fd)) : -EAGAIN;
  });
  if (result != -EINPROGRESS) return result;

  // As a socket's connect does, rdma_connect gives the server time to listen.
  channel::Wait wait = waiting_in("rdma_connect, for a listener", deadline_after(&kListenerWait));
  wait.key = channel::kListenerKey;
  wait.connect = true;
  const int error =
      block(wait, OnSignal::kGoOn, [&] { return (result = write(true)) != -EINPROGRESS; });
  return error != 0 ? write(false) : result;
}

Served serve_device_call(SystemCall& call) {
  switch (call.number) {
    case SYS_ioctl:
      if (const Served result = serve_interface_ioctl(call)) return result;
      return control(call.arg<int>(0), call.arg<unsigned>(1), call.args[2]);
    case SYS_fcntl:
      if (call.arg<int>(1) != F_GETPIPE_SZ && call.arg<int>(1) != F_SETPIPE_SZ) return {};
      return fake_file(call.arg<int>(0)) != nullptr ? -EBADF : Served{};
    case SYS_epoll_ctl: {
      const FakeFile* const file = fake_file(call.arg<int>(2));
      return file != nullptr && file->always_ready ? -EPERM : Served{};
    }
    case SYS_close:
      return close_and_tell(closing(call.arg<int>(0)), call);
    case SYS_dup2:
    case SYS_dup3:
      return close_and_tell(closing(call.arg<int>(1)), call);
    case SYS_close_range:
      return close_and_tell(in_lockstep() ? Closing::kFakeFile : Closing::kNothing, call);
    default:
      return {};
  }
}

}  // namespace hblsim::preload
