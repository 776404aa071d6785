// What the simulator does for each request of channel/messages.h.
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "driver_shim/host/scheduler.h"

namespace hblsim::host {
namespace {

using channel::Op;
using channel::Reply;
using State = Thread::State;

std::string text_of(const channel::Slot& slot) {
  return {slot.text.begin(), std::ranges::find(slot.text, '\0')};
}

channel::MappingKind kind_of(const kernel::Mapping& mapping) {
  if (mapping.kind == kernel::Mapping::Kind::kMemory) return channel::MappingKind::kMemory;
  return mapping.kind == kernel::Mapping::Kind::kIndex ? channel::MappingKind::kIndex
                                                       : channel::MappingKind::kRegisters;
}

}  // namespace

bool Scheduler::execute(Thread& thread) {
  channel::Slot& slot = *thread.slot;
  const auto& args = slot.request.args;
  thread.state = State::kRunning;
  slot.reply = {};
  // The others go first, and time passes even for threads that only ever wake each other.
  const auto yield = [&] {
    slot.clock += params_.syscall.count();
    table_.enqueue(thread, State::kReady);
    return false;
  };
  switch (slot.request.op) {
    case Op::kWait:
      if (slot.request.wait.forced) {
        // With nothing else to run, parking it would only move its clock.
        if (table_.first() == nullptr && model_.next_activity() == kNever) {
          table_.enqueue(thread, State::kReady);
          return false;
        }
        add_flaw(fmt::format("{} was parked by force in {}", thread.name,
                             slot.request.wait.what.data()));
      }
      table_.park(thread, params_.wake_interval);
      return false;
    case Op::kWake:
      slot.reply.result = table_.wake_key(thread, args[0], args[1]);
      return slot.reply.result == 0 || yield();
    case Op::kCancel:
      for (Thread* other : thread.process->threads) {
        if (other->slot->pthread == args[0]) table_.wake(*other, channel::Woke::kSignal, now());
      }
      return true;
    case Op::kSent:
      ++progress_;
      table_.wake_io();
      if (surroundings_.reactive()) expect_changes();
      return yield();
    case Op::kLeave:
      return leave(thread);
    case Op::kRefresh:
      system_.refresh(text_of(slot));
      slot.clock += params_.syscall.count();
      return true;
    case Op::kLoad:
      system_.load(args[0], {reinterpret_cast<std::uint8_t*>(&slot.reply.value),
                             std::min<std::size_t>(args[1], sizeof slot.reply.value)});
      return true;
    case Op::kTimer:
    case Op::kTimerFile:
      slot.reply.result = use_timer(thread);
      slot.clock += params_.clock_read.count();
      return true;
    default:
      return call_driver(thread);
  }
}

// Gives whether the request was a notice.
bool Scheduler::take_notice(Thread& thread) {
  const channel::Request& request = thread.slot->request;
  if (request.op < Op::kStored) return false;
  Process& process = *thread.process;
  const auto& args = request.args;
  process.caller = &thread;
  if (request.op == Op::kStored) post_stores(thread, process.call_stack());
  if (request.op == Op::kMapped) system_.mapped(process, args[0]);
  if (request.op == Op::kUnmapped) system_.unmapped(process, args[0], args[1], args[2] != 0);
  if (request.op == Op::kExiting) process.exiting = true;
  process.caller = nullptr;
  return true;
}

bool Scheduler::leave(Thread& thread) {
  const auto why = static_cast<channel::Leaving>(thread.slot->request.args[0]);
  thread.process->in_exec = why == channel::Leaving::kToExec;
  signal_sent_ = why == channel::Leaving::kToSignal;
  saw_signals_ |= signal_sent_;
  thread.slot->clock += params_.syscall.count();
  thread.state = State::kOutside;
  thread.moves_when_left = moves_;
  Baton::dismiss(thread);
  expect_changes();
  return false;
}

bool Scheduler::call_driver(Thread& thread) {
  channel::Slot& slot = *thread.slot;
  const channel::Request& request = slot.request;
  // A real exit lasts until its files are released, so the next program never finds a card busy.
  if (request.op == Op::kOpen && releasing_orphans()) {
    thread.state = State::kHeld;
    return false;
  }
  Process& process = *thread.process;
  process.caller = &thread;
  if (request.op == Op::kClosed) {
    table_.wake_io();
  } else if (request.op == Op::kOpen) {
    slot.reply = open(thread);
  } else if (request.op == Op::kOpenTimer) {
    slot.reply.result =
        process.install(std::make_shared<TimerFile>(), static_cast<int>(request.args[0]),
                        static_cast<int>(request.args[1]));
  } else {
    slot.reply = call_file(thread);
  }
  // A file that could not be given a descriptor is released too.
  if (request.op == Op::kClosed || slot.reply.result == -EMFILE) release_closed(&thread);
  process.caller = nullptr;
  slot.clock += params_.syscall.count();
  if (slot.reply.result != -EAGAIN) ++progress_;
  if (thread.releases_awaited > 0) thread.state = State::kHeld;
  return thread.releases_awaited == 0;
}

Reply Scheduler::open(Thread& thread) {
  Process& process = *thread.process;
  const auto flags = static_cast<int>(thread.slot->request.args[0]);
  if (text_of(*thread.slot).starts_with("/dev/infiniband")) process.log_libraries();
  std::shared_ptr<kernel::File> file;
  if (const int error = system_.open(process, text_of(*thread.slot), flags, file)) return {-error};
  return {process.install(file, flags)};
}

Reply Scheduler::call_file(Thread& thread) {
  const channel::Request& request = thread.slot->request;
  const auto [inode, a, b, c] = request.args;
  const std::shared_ptr<kernel::File> file = files_.find(inode);
  if (!file) return {-EBADF};
  if (request.op == Op::kIoctl)
    return {-file->ioctl(*thread.process, static_cast<std::uint32_t>(a), b)};
  if (request.op == Op::kMmap) {
    kernel::Mapping mapping;
    if (const int error = file->mmap(*thread.process, a, b, static_cast<int>(c), mapping))
      return {-error};
    return {static_cast<std::int64_t>(kind_of(mapping)), mapping.address};
  }
  std::uint64_t bytes_read = 0;
  const int error = file->read(*thread.process, a, b, bytes_read);
  files_.refresh(inode);
  return {error != 0 ? -error : static_cast<std::int64_t>(bytes_read)};
}

std::int64_t Scheduler::use_timer(Thread& thread) {
  channel::Request& request = thread.slot->request;
  const auto exchange = [&](auto& timer) {
    const channel::TimerSetting wanted = std::exchange(request.timer, timer.setting());
    if (request.args[1] != 0) timer.set(wanted);
    return 0;
  };
  if (request.op == Op::kTimerFile) {
    const auto file = std::dynamic_pointer_cast<TimerFile>(files_.find(request.args[0]));
    return file ? exchange(*file) : -EINVAL;
  }
  const auto before_signal = [this] {
    system_.end_dma_batch();  // the signal may be fatal
    expect_changes();
    model_.interrupt();
  };
  return exchange(
      thread.process->timers.try_emplace(request.args[0], thread.pid, before_signal).first->second);
}

}  // namespace hblsim::host
