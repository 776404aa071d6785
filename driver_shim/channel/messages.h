// What a thread asks of the simulator when it ends its time slice, and what comes in return.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace hblsim::channel {

using Picoseconds = std::int64_t;
inline constexpr Picoseconds kSecond = 1'000'000'000'000;

// Picoseconds on the programs' clocks: the model's time, plus Channel::skipped_s.
__extension__ using Moment = __int128;
// Linux's clocks end after 2^63 ns, or 292 years.
inline constexpr Moment kNoDeadline = Moment{std::numeric_limits<std::int64_t>::max()} * 1000;

template <std::size_t kBytes>
using Text = std::array<char, kBytes>;

// A register write. Stores are posted: they travel with the next request.
struct Store {
  Picoseconds at;
  std::uint64_t address;
  std::uint64_t value;
  std::uint32_t bytes;
  std::uint64_t code;  // an address just inside the storing instruction
};

// Memory whose change ends a wait.
struct Watch {
  enum class Space : std::uint8_t { kDriverMemory, kRegisters, kProcess };
  std::uint64_t address;
  std::uint32_t bytes;
  Space space;
};

// Names a futex or a spin lock: its address, or for one that processes share, which may
// have another address in each, kSharedKey and its offset in the page. Zero names nothing.
using Key = std::uint64_t;
inline constexpr Key kSharedKey = Key{1} << 63;
// Woken by each command that a fake file takes, since that may have made a listener.
inline constexpr Key kListenerKey = ~Key{0};

struct Wait {
  Moment deadline = kNoDeadline;
  Key key = 0;           // a kWake of this ends the wait
  bool on_io = false;    // ends when a descriptor may have become ready
  bool on_dma = false;   // ends at any write by a card to the process's memory
  bool retest = false;   // the thread tests a condition when it wakes: waking it does no harm
  bool again = false;    // it has just tested in vain, and done nothing else
  bool outside = false;  // something that is no part of the run may end the wait
  bool connect = false;  // ends with kGaveUp when no other program can move
  bool dormant = false;  // a poll loop that has long found nothing
  bool forced = false;   // the thread is not known to be idle
  Text<40> what{};       // for people: "waits in WHAT"
};

enum class WakeReason : std::uint8_t { kDeadline, kEvent, kKey, kSignal, kGaveUp };

struct TimerSetting {
  Moment due = kNoDeadline;
  Moment interval = 0;
  int signal = 0;  // none if 0
  int thread = 0;  // the process if 0
  std::uint64_t value = 0;
};
inline constexpr std::uint64_t kAlarmTimer = ~std::uint64_t{0};

enum class Op : std::uint8_t {
  kWait,       // wait, Slot::watches -> WakeReason
  kWake,       // key, most threads -> threads woken
  kSent,       // a descriptor has been written to or closed
  kLeave,      // Leaving: the thread goes on outside lockstep
  kOpen,       // text, flags -> descriptor
  kRefresh,    // text: a path in the tree whose files must be current
  kIoctl,      // inode, request, argument
  kMmap,       // inode, offset, bytes, flags -> MappingKind, address
  kRead,       // inode, address, bytes -> bytes read
  kClosed,     // a fake descriptor may have been closed
  kLoad,       // register address, bytes -> 0, value
  kTimer,      // timer id, whether to set, timer -> the old setting in timer
  kTimerFile,  // the same for a timer descriptor, by inode
  kOpenTimer,  // flags, clock -> descriptor
  kWrite,      // inode, address, bytes, whether it may wait for a listener -> bytes written

  // Notices. They take no time, and the thread keeps its time slice.
  kStored,
  kMapped,        // address
  kUnmapped,      // address, bytes, whether anything was mapped there
  kBeforeRemap,   // RemapKind, address, bytes
  kAfterRemap,    // the same, and the destination of a move
  kSegmentBytes,  // address -> the size of the System V segment there, or 0
  kRdmaNetlink,   // address and bytes of a request, and of room for its answer -> bytes needed
  kEscaped,       // text: what has escaped lockstep
  kTakeBack,      // the address of pages that it no longer shares with the simulator
  kExiting,
};

enum class Leaving : std::uint8_t { kBriefly, kToSignal, kToExec };
enum class MappingKind : std::uint8_t { kMemory, kIndex, kRegisters };
// As kernel::Remap::Kind.
enum class RemapKind : std::uint8_t { kUnmap, kReplace, kDiscard, kRemove, kMove, kProtect };

struct Request {
  Op op = Op::kWait;
  std::array<std::uint64_t, 4> args{};
  Wait wait;
  TimerSetting timer;
};

struct Reply {
  std::int64_t result = 0;  // a negated errno on failure
  std::uint64_t value = 0;
};

// Work that only the program can do, asked of a thread that is waiting for a reply.
struct RemoteCall {
  enum class Kind : std::uint8_t {
    kNone,
    kOpen,          // the simulator's descriptor, flags -> a descriptor
    kIdentify,      // descriptor -> inode
    kBacktrace,     // -> the number of return addresses put in Channel::bounce
    kCopyOut,       // address, bytes: to Channel::bounce -> bytes copied
    kCopyIn,        // the reverse
    kCheckMapped,   // address, bytes -> 0
    kMapAlias,      // address, bytes of a shared mapping -> the address of a second one
    kUnmap,         // address, bytes
    kMemlockLimit,  // bytes -> RLIMIT_MEMLOCK if that forbids so many, else -1
    kShare,         // address, bytes, the simulator's descriptor to map there -> 0
    kUnshare,       // address
  };
  Kind kind = Kind::kNone;
  std::array<std::uint64_t, 3> args{};
  std::int64_t result = 0;
};

}  // namespace hblsim::channel
