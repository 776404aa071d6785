// The memory that the simulator shares with every program of a run. It is a memfd that programs
// open as /proc/PID/fd/N, so it has no name to leave behind and other users cannot reach it.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "driver_shim/channel/futex.h"
#include "driver_shim/channel/messages.h"

namespace hblsim::channel {

// "PID:FD:TOKEN" in hexadecimal. Its width is fixed, because the size of the environment moves
// the stack, and addresses on the stack can reach the cards.
inline constexpr const char* kVariable = "HBLSIM_CHANNEL";

inline constexpr std::uint32_t kSimulatorSide = 0;
inline constexpr std::uint32_t kThreadSide = 1;

enum class SlotState : std::uint32_t {
  kVacant,
  kClaimed,    // being filled in
  kArriving,   // asks to join, for the first time or after being outside
  kInShim,     // parked, or using the slot
  kInProgram,  // in its time slice; the simulator may preempt it
  kOutside,
};

// One for each thread in lockstep. Only the side that is its `owner` touches the plain fields.
struct alignas(64) Slot {
  Futex owner;
  std::array<std::atomic<std::uint8_t>, 2> yielding;  // for each side: it needs no wake-up
  std::atomic<std::uint8_t> may_yield;
  std::atomic<SlotState> state;
  std::atomic<bool> signalled;  // it holds back a signal until its next time slice

  Picoseconds clock;      // the thread's own
  Picoseconds model_now;  // frozen for the length of a time slice
  Picoseconds busy;       // the part of this time slice that was work, and not polling
  Request request;
  Reply reply;
  RemoteCall remote_call;
  std::uint64_t stack;  // an address in it, while the thread waits for a reply
  std::uint32_t traps;
  std::uint32_t store_count;
  std::uint32_t watch_count;
  std::array<Store, 64> stores;
  std::array<Watch, 96> watches;
  Text<256> text;

  int pid;
  int tid;
  cpu_set_t cores;      // on which the program believes that it may run
  std::uint32_t image;  // changes with fork and exec
  std::uint32_t rank;
  std::uint32_t ordinal;  // among the run's threads as they join; the same in every run
  bool saw_real_clocks;
  Text<32> program;
};

// A fake descriptor is the read end of a pipe. The simulator holds the other end, so it sees the
// last close however that comes about; a byte in the pipe means that the file is readable.
struct FakeFile {
  std::atomic<std::uint64_t> inode;  // 0 if the entry is vacant
  std::uint64_t device;              // st_rdev; 0 for an event file
  int clock;                         // of a timer
  bool always_ready;                 // its driver has no poll method
  Text<43> path;
};

using IpAddress = std::array<std::uint8_t, 16>;  // IPv4 is mapped into IPv6

// A TCP or UDP address that a program has bound, and the real port that stands for it.
struct Port {
  IpAddress address;
  bool is_udp;
  bool ipv6_only;
  bool is_private;                       // else the socket really has this address and port
  std::uint16_t port;                    // in network order, as is real_port
  std::atomic<std::uint16_t> real_port;  // 0 until the entry is complete
  std::uint32_t turn;                    // of its last bind, among the run's
};

// What a program of the run has connected to, or last sent a datagram to, from some port.
struct Connection {
  IpAddress address;
  std::uint16_t port;
  std::uint16_t real_port;
};

// A socket that is bound to a card's interface, and really to lo.
struct DeviceBinding {
  std::uint64_t inode;
  int interface;  // 0 once that is undone
};

inline constexpr std::size_t kMostSharedRanges = 64;  // of a process

struct Settings {
  Picoseconds store;
  Picoseconds load;
  Picoseconds clock_read;
  Picoseconds syscall;
  Picoseconds socket_send;
  Picoseconds quantum;
  Picoseconds poll_deadline_min;
  Picoseconds poll_deadline_max;
  double cpu_scale;
  std::uint32_t tsc_mhz;
  bool trap_rdtsc;
  bool park_spinners;
  bool batched_wakes;
  bool fast_paths;
  bool prompt_stores;
};

struct FileIdentity {
  std::uint64_t device;
  std::uint64_t inode;
};

// An array that is used from the front, so that the untouched rest costs no memory.
template <class Entry, std::size_t kCapacity>
struct Table {
  std::atomic<std::uint32_t> used;
  std::array<Entry, kCapacity> entries;

  Entry* begin() { return entries.data(); }
  Entry* end() { return begin() + (used < kCapacity ? used.load() : kCapacity); }
  // Null if it is full.
  Entry* grow() {
    const std::uint32_t index = used++;
    return index < kCapacity ? &entries[index] : nullptr;
  }
};

inline constexpr int kClockIds = 12;

inline constexpr std::size_t kPinCounts = 1 << 20;

// All zeros is its initial state.
struct Channel {
  std::uint32_t version;
  std::uint64_t token;
  Settings settings;
  int memory_fd;
  int tree_fd;                                 // the table of the fake /sys and /dev
  Text<1024> tree;                             // the folder for stand-ins, with its last slash
  std::array<FileIdentity, 3> standard_files;  // the simulator's input, output and error
  bool pinned;
  // What each clock read at simulated time zero, for the processes that join now.
  std::array<std::int64_t, kClockIds> epoch_s;
  // Idle time that has passed for the programs but not for the model, whose clock ends at 106 days.
  std::int64_t skipped_s;

  Futex notifications;  // posted to when something happens outside a time slice
  std::atomic<std::uint32_t> images;
  std::array<std::atomic<std::uint32_t>, 1024> shared_key_waiters;  // by word in the page

  // For programs outside lockstep that wait to connect.
  std::atomic<std::uint32_t> free_connectors;
  std::atomic<std::uint32_t> deadlocks;  // times that no program could move
  Futex new_listeners;

  Table<Port, 65536> ports;
  std::atomic<std::uint32_t> binds;
  // For TCP and for UDP, by the real port of the end that connected.
  std::array<std::array<Connection, 65536>, 2> connections;
  Table<DeviceBinding, 16384> device_bindings;
  Table<FakeFile, 16384> files;
  Table<Slot, 4096> slots;
  alignas(64) std::array<std::uint8_t, 256 << 10> bounce;

  // The pins on a page, plus those on the pages of any process that share its counter. So a program
  // need not tell the simulator of a call on pages whose count is 0.
  std::uint32_t& pin_count(std::uint64_t address) {
    return pin_counts[address / 4096 % kPinCounts];
  }
  std::array<std::uint32_t, kPinCounts> pin_counts;
};

}  // namespace hblsim::channel
