#include "driver_shim/host/requests.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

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

// A range that Linux would refuse becomes empty.
kernel::Remap remap_of(const channel::Request& request) {
  using Kind = kernel::Remap::Kind;
  constexpr auto kLast = static_cast<std::uint64_t>(Kind::kProtect);
  static_assert(kLast == static_cast<std::uint64_t>(channel::RemapKind::kProtect));
  const auto [kind, address, bytes, destination] = request.args;
  const bool valid = kind <= kLast && (address | bytes) % kernel::kRealPageBytes == 0 &&
                     (address | bytes) >> 57 == 0;
  if (!valid) return {Kind::kUnmap, {}};
  return {static_cast<Kind>(kind),
          {address, bytes},
          destination - destination % kernel::kRealPageBytes};
}

}  // namespace

bool RequestServer::execute(Thread& thread) {
  channel::Slot& slot = *thread.slot;
  const auto& args = slot.request.args;
  thread.state = State::kRunning;
  slot.reply = {};
  // The others go first, and time passes even for threads that only ever wake each other.
  const auto yield = [&] {
    slot.clock += run_.params.syscall.count();
    run_.table.enqueue(thread, State::kReady);
    return false;
  };
  switch (slot.request.op) {
    case Op::kWait:
      if (slot.request.wait.forced) {
        // With nothing else to run, parking it would only move its clock.
        if (run_.table.first() == nullptr && run_.model.next_activity() == kNever) {
          run_.table.enqueue(thread, State::kReady);
          return false;
        }
        run_.reproducibility.lose(fmt::format("{} was parked by force in {}", thread.name,
                                              slot.request.wait.what.data()));
      }
      run_.table.park(thread, run_.params.wake_interval);
      return false;
    case Op::kWake:
      slot.reply.result = run_.table.wake_key(thread, args[0], args[1]);
      return slot.reply.result == 0 || yield();
    case Op::kSent:
      ++run_.progress;
      run_.table.wake_io();
      if (run_.monitor.reactive()) membership_.expect_reactions();
      return yield();
    case Op::kLeave:
      return leave(thread);
    case Op::kRefresh:
      run_.system.refresh(text_of(slot));
      slot.clock += run_.params.syscall.count();
      return true;
    case Op::kLoad:
      run_.system.load(args[0], {reinterpret_cast<std::uint8_t*>(&slot.reply.value),
                                 std::min<std::size_t>(args[1], sizeof slot.reply.value)});
      return true;
    case Op::kTimer:
    case Op::kTimerFile:
      slot.reply.result = use_timer(thread);
      slot.clock += run_.params.clock_read.count();
      return true;
    default:
      return call_driver(thread);
  }
}

void RequestServer::post_stores(Thread& thread, const kernel::CallStack& stack) {
  channel::Slot& slot = *thread.slot;
  traps_ += std::exchange(slot.traps, 0);
  const std::size_t count =
      std::min<std::size_t>(std::exchange(slot.store_count, 0), slot.stores.size());
  for (const channel::Store& store : std::span(slot.stores).first(count)) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&store.value);
    const std::span data(bytes, store.bytes == 4 ? 4U : 8U);
    run_.system.inspect_store(*thread.process,
                              stack[0] != 0 ? stack : kernel::CallStack{store.code}, store.address,
                              data);
    run_.system.store(store.address, data, std::max(Time{store.at}, now()));
  }
  run_.progress += count;
}

bool RequestServer::handle_notice(Thread& thread) {
  const channel::Request& request = thread.slot->request;
  if (request.op < Op::kStored) return false;
  Process& process = *thread.process;
  const auto& args = request.args;
  process.caller = &thread;
  if (request.op == Op::kStored) post_stores(thread, process.call_stack());
  if (request.op == Op::kMapped) run_.system.mapped(process, args[0]);
  if (request.op == Op::kUnmapped) run_.system.unmapped(process, args[0], args[1], args[2] != 0);
  if (request.op == Op::kBeforeRemap) run_.system.before_remap(process, remap_of(request));
  if (request.op == Op::kAfterRemap) run_.system.after_remap(process, remap_of(request));
  if (request.op == Op::kSegmentBytes) {
    thread.slot->reply = {static_cast<std::int64_t>(process.segment_bytes(args[0]))};
  }
  if (request.op == Op::kRdmaNetlink) thread.slot->reply = {ask_rdma_netlink(process, request)};
  if (request.op == Op::kEscaped) {
    run_.reproducibility.lose(fmt::format("{} {}", thread.name, text_of(*thread.slot)));
  }
  if (request.op == Op::kTakeBack) process.taken_back(args[0]);
  if (request.op == Op::kExiting) process.exiting = true;
  process.caller = nullptr;
  return true;
}

std::int64_t RequestServer::ask_rdma_netlink(Process& process, const channel::Request& request) {
  const auto [address, bytes, room, room_bytes] = request.args;
  std::vector<std::uint8_t> message(std::min(bytes, kernel::kRealPageBytes));
  if (!process.read(address, message)) return -EFAULT;
  const std::vector<std::uint8_t> answer = run_.system.ask_rdma_netlink(message);
  const bool fits = !answer.empty() && answer.size() <= room_bytes;
  return fits && !process.write(room, answer) ? -EFAULT : std::ssize(answer);
}

bool RequestServer::leave(Thread& thread) {
  const auto why = static_cast<channel::Leaving>(thread.slot->request.args[0]);
  thread.process->in_exec = why == channel::Leaving::kToExec;
  if (why == channel::Leaving::kToSignal) membership_.expect_signal();
  thread.slot->clock += run_.params.syscall.count();
  thread.state = State::kOutside;
  thread.moves_when_left = run_.moves;
  ThreadHandoff::dismiss(thread);
  membership_.expect_changes();
  return false;
}

bool RequestServer::call_driver(Thread& thread) {
  channel::Slot& slot = *thread.slot;
  const channel::Request& request = slot.request;
  // A real exit lasts until its files are released, so the next program never finds a card busy.
  if (request.op == Op::kOpen && releases_.any_orphaned()) {
    thread.state = State::kHeld;
    return false;
  }
  Process& process = *thread.process;
  process.caller = &thread;
  if (request.op == Op::kClosed) {
    run_.table.wake_io();
  } else if (request.op == Op::kOpen) {
    slot.reply = open(thread);
  } else if (request.op == Op::kOpenTimer) {
    slot.reply.result =
        process.install(std::make_shared<TimerFile>(run_.clock), static_cast<int>(request.args[0]),
                        static_cast<int>(request.args[1]));
  } else {
    slot.reply = call_file(thread);
  }
  // A file that could not be given a descriptor is released too.
  if (request.op == Op::kClosed || slot.reply.result == -EMFILE) releases_.start(&thread);
  process.caller = nullptr;
  slot.clock += run_.params.syscall.count();
  if (slot.reply.result != -EAGAIN) ++run_.progress;
  if (thread.releases_awaited > 0) thread.state = State::kHeld;
  return thread.releases_awaited == 0;
}

Reply RequestServer::open(Thread& thread) {
  Process& process = *thread.process;
  const auto flags = static_cast<int>(thread.slot->request.args[0]);
  if (text_of(*thread.slot).starts_with("/dev/infiniband")) process.log_libraries();
  std::shared_ptr<kernel::File> file;
  if (const int error = run_.system.open(process, text_of(*thread.slot), flags, file))
    return {-error};
  return {process.install(file, flags)};
}

Reply RequestServer::call_file(Thread& thread) {
  const channel::Request& request = thread.slot->request;
  const auto [inode, a, b, c] = request.args;
  const std::shared_ptr<kernel::File> file = run_.files.find(inode);
  if (!file) return {-EBADF};
  if (request.op == Op::kIoctl)
    return {-file->ioctl(*thread.process, static_cast<std::uint32_t>(a), b)};
  if (request.op == Op::kMmap) {
    kernel::Mapping mapping;
    if (const int error = file->mmap(*thread.process, a, b, static_cast<int>(c), mapping))
      return {-error};
    return {static_cast<std::int64_t>(kind_of(mapping)), mapping.address};
  }
  if (request.op == Op::kWrite) {
    if (const int error = file->write(*thread.process, a, b, c != 0)) return {-error};
    run_.table.wake_key(thread, channel::kListenerKey, ~std::uint64_t{0});
    return {static_cast<std::int64_t>(b)};
  }
  std::uint64_t bytes_read = 0;
  const int error = file->read(*thread.process, a, b, bytes_read);
  run_.files.refresh(inode);
  return {error != 0 ? -error : static_cast<std::int64_t>(bytes_read)};
}

std::int64_t RequestServer::use_timer(Thread& thread) {
  channel::Request& request = thread.slot->request;
  const auto exchange = [&](auto& timer) {
    const channel::TimerSetting wanted = std::exchange(request.timer, timer.setting());
    if (request.args[1] != 0) timer.set(wanted);
    return 0;
  };
  if (request.op == Op::kTimerFile) {
    const auto file = std::dynamic_pointer_cast<TimerFile>(run_.files.find(request.args[0]));
    return file ? exchange(*file) : -EINVAL;
  }
  const auto before_signal = [this] {
    run_.system.end_dma_batch();  // the signal may be fatal
    membership_.expect_changes();
    run_.model.interrupt();
  };
  return exchange(
      thread.process->timers.try_emplace(request.args[0], run_.clock, thread.pid, before_signal)
          .first->second);
}

}  // namespace hblsim::host
