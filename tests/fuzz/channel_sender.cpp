#include "tests/fuzz/channel_sender.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "driver_shim/preload/lockstep.h"

namespace hblsim::fuzz {
namespace {

using channel::Op;
using channel::Picoseconds;
using channel::Slot;
using u64 = std::uint64_t;

constexpr Picoseconds kTimerInterval = 50'000'000;

class Sender {
 public:
  explicit Sender(Choices& choices) : choices_(choices) {}

  // Gives whether the simulator took it.
  bool send() {
    const preload::TimeSlice slice;
    Slot& slot = *preload::self.slot;
    const auto op = static_cast<Op>(choices_.usually(
        static_cast<std::uint8_t>(choices_.below(static_cast<unsigned>(Op::kExiting) + 1))));
    if (op == Op::kLeave) {
      preload::leave_lockstep(static_cast<channel::Leaving>(choices_.below(4)));
      return true;
    }
    const std::array<u64, 4> args = choose_arguments(op, slot);
    if (choices_.below(4) == 3) add_stores(slot);
    if (choices_.rarely()) scribble(slot);
    // These two would rightly wait for something outside the run.
    if (slot.request.wait.deadline > now_ + 100'000'000) slot.request.wait.outside = false;
    int& signal = slot.request.timer.signal;
    if (signal >= SIGSTOP && signal <= SIGTTOU) signal = 0;
    // And this would rightly take long.
    channel::Moment& interval = slot.request.timer.interval;
    if (interval >= 1000) interval = std::max<channel::Moment>(interval, kTimerInterval);

    const channel::Reply reply = preload::call(op, args[0], args[1], args[2], args[3]);
    slot.watch_count = 0;
    now_ = slot.model_now;
    if (op == Op::kMmap && reply.result >= 0) register_ = reply.value;
    return reply.result >= 0;
  }

 private:
  u64 pointer() { return choices_.usually(reinterpret_cast<u64>(area_.data())); }
  Picoseconds soon() {
    return choices_.usually<Picoseconds>(now_ + choices_.below(16) * 1'000'000);
  }
  u64 inode() {
    struct stat status {};
    fstat(3 + static_cast<int>(choices_.below(6)), &status);
    return choices_.usually<u64>(status.st_ino);
  }
  u64 register_address() {
    const u64 base = choices_.pick<u64>({0x101'0000, register_, u64{1} << 32});
    return choices_.usually(base + choices_.below(64) * 8);
  }

  void set_text(Slot& slot) {
    const std::string path = choices_.pick({
        "/dev/accel/accel0",
        "/dev/accel/accel_controlD1",
        "/dev/infiniband/uverbs1",
        "/sys/class/infiniband/hbl_0/ports/1/hw_counters/x",
    });
    slot.text = {};
    path.copy(slot.text.data(), path.size());
    choices_.perhaps_spoil(raw(slot.text).first(path.size()));
  }

  void set_wait(Slot& slot) {
    const unsigned flags = choices_.below(256);
    const auto bit = [&](unsigned n) { return (flags >> n & 1) != 0; };
    slot.request.wait = {choices_.rarely() ? channel::kNoDeadline : soon(),
                         channel::kSharedKey | choices_.below(2),
                         bit(0),
                         bit(1),
                         bit(2),
                         bit(3),
                         bit(4),
                         bit(5),
                         bit(6),
                         bit(7)};
    if (choices_.rarely()) slot.request.wait.what.fill('x');
    slot.watch_count = choices_.below(3);
    for (channel::Watch& watch : std::span(slot.watches).first(slot.watch_count))
      watch = {pointer(), choices_.usually(4U),
               static_cast<channel::Watch::Space>(choices_.below(4))};
  }

  void set_timer(Slot& slot) {
    slot.request.timer = {soon(), choices_.usually<Picoseconds>(choices_.below(2) * kTimerInterval),
                          choices_.usually(choices_.pick({0, SIGALRM})),
                          choices_.usually(choices_.pick({0, slot.tid}))};
  }

  std::array<u64, 4> choose_arguments(Op op, Slot& slot) {
    switch (op) {
      case Op::kWait:
        set_wait(slot);
        return {};
      case Op::kWake:
        return {channel::kSharedKey | choices_.below(2), choices_.number()};
      case Op::kOpen:
      case Op::kRefresh:
        set_text(slot);
        return {choices_.usually<u64>(O_RDWR)};
      case Op::kIoctl:
        choices_.perhaps_spoil(std::span(area_).first(40));
        return {inode(), choices_.pick<u64>({0xC018'6440, 0xC028'6444, 0xC018'1B01}), pointer()};
      case Op::kMmap:
        return {inode(), choices_.usually<u64>(choices_.below(16) * 4096),
                choices_.usually<u64>(4096), choices_.usually<u64>(1)};
      case Op::kRead:
        return {inode(), pointer(), choices_.usually<u64>(16)};
      case Op::kClosed:
        channel::sys(SYS_close, 3 + choices_.below(6));
        return {};
      case Op::kLoad:
        return {register_address(), choices_.usually<u64>(4)};
      case Op::kTimer:
      case Op::kTimerFile:
        set_timer(slot);
        return {op == Op::kTimer ? choices_.below(3) : inode(), !choices_.rarely()};
      default:
        return {choices_.number(), choices_.number(), choices_.number()};
    }
  }

  void add_stores(Slot& slot) {
    slot.store_count = 1 + choices_.below(3);
    for (channel::Store& store : std::span(slot.stores).first(slot.store_count)) {
      store = {choices_.usually(slot.clock), register_address(), choices_.number(),
               choices_.usually(8U), pointer()};
    }
  }

  // As a stray pointer would. The thread's identity stays, or another process might be signalled.
  void scribble(Slot& slot) {
    choices_.spoil(choices_.pick<std::span<std::uint8_t>>(
        {raw(slot.clock), raw(slot.request), raw(slot.traps), raw(slot.store_count),
         raw(slot.watch_count), raw(slot.stores[0]), raw(slot.watches[0]), raw(slot.signalled)}));
  }

  Choices& choices_;
  alignas(8) std::array<std::uint8_t, 4096> area_{};
  Picoseconds now_ = static_cast<Picoseconds>(preload::local_time());
  u64 register_ = 0;
};

}  // namespace

bool send_messages(Choices& choices) {
  if (!preload::session.joined) preload::join();
  Sender sender(choices);
  bool all_taken = true;
  while (choices.left()) all_taken &= sender.send();
  return all_taken;
}

}  // namespace hblsim::fuzz
