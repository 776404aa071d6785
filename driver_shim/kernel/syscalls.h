// The boundary between the fake kernel and whatever runs programs. The kernel knows nothing of
// channels or scheduling, and the host nothing of ioctl contents. Errors are positive errno values.
#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/config/chip.h"
#include "sim/core/time.h"

namespace hblsim::kernel {

class File;
class FileTree;

// The page size of the machine that hblsim runs on, whatever the drivers assume.
inline constexpr std::uint64_t kRealPageBytes = 4096;

// Addresses in a program's code, innermost first. The unused ones are zero.
using CallStack = std::array<std::uint64_t, 16>;

// A real file. No other takes its identity while `hold` lives.
struct Inode {
  std::pair<std::uint64_t, std::uint64_t> identity;  // device and inode number
  std::shared_ptr<void> hold;
};

// What a system call does to a range of whole pages in a program's address space.
struct Remap {
  enum class Kind : std::uint8_t {
    kUnmap,    // munmap, shmdt, or a smaller brk or mremap
    kReplace,  // a fixed mmap, mremap or shmat
    kDiscard,  // MADV_DONTNEED: private pages are dropped
    kRemove,   // MADV_REMOVE: shared ones are
    kMove,     // mremap
    kProtect,  // an mprotect that forbids reading or writing
  };
  Kind kind;
  AddressRange range;
  std::uint64_t destination = 0;  // of a move
};

// A program's address space and descriptors. The kernel keeps it for as long as its pages are
// pinned; once it has exited or run exec, every access fails.
class Process : public std::enable_shared_from_this<Process> {
 public:
  virtual ~Process() = default;

  // For messages; the same in every run of one command.
  virtual std::string name() const = 0;

  // Its HBLSIM_RANK. It may be called only during one of its system calls.
  virtual unsigned rank() const { return 0; }
  virtual int pid() const { return 0; }

  // Such as CAP_NET_RAW.
  virtual bool has_capability(unsigned /*capability*/) const { return true; }

  // What its clock_gettime gives at a time of the model.
  virtual std::uint64_t clock_ns(int /*clock*/, Time at) const {
    return static_cast<std::uint64_t>(to_ns(at));
  }

  virtual bool read(std::uint64_t address, std::span<std::uint8_t> into) = 0;
  virtual bool write(std::uint64_t address, std::span<const std::uint8_t> from) = 0;
  // Whether all of the range is mapped for writing, as pinning needs.
  virtual bool writable(std::uint64_t address, std::uint64_t bytes) = 0;
  // Whether the program asked for huge pages there. Those that the host gives unasked do not count,
  // since they differ from run to run.
  virtual bool on_huge_pages(std::uint64_t /*address*/, std::uint64_t /*bytes*/) { return false; }
  // Whether the range's pages can be reached by no other address, in this process or another.
  virtual bool is_private(std::uint64_t /*address*/, std::uint64_t /*bytes*/) { return false; }
  // Maps private pages into the simulator too, if it can. Every thread must be parked.
  virtual void share(AddressRange /*pages*/) {}
  // Undoes that, if pages are shared from this address.
  virtual void unshare(std::uint64_t /*address*/) {}
  // The bytes themselves, until the program next runs; null unless they are so mapped.
  virtual std::uint8_t* direct(AddressRange /*range*/) { return nullptr; }

  // For keeping pinned pages.
  // While any pin counts on a page, System is told of each Remap of it.
  virtual void count_pins(AddressRange /*pages*/, int /*change*/) {}
  // These ignore the protection of private pages.
  virtual bool force_read(std::uint64_t /*address*/, std::span<std::uint8_t> /*into*/) {
    return false;
  }
  virtual bool force_write(std::uint64_t /*address*/, std::span<const std::uint8_t> /*from*/) {
    return false;
  }
  // The part in the range of each shared mapping.
  virtual std::vector<AddressRange> shared_mappings(AddressRange /*range*/) { return {}; }
  // Maps pages of one shared mapping a second time, out of the program's way. Returns the address.
  virtual std::optional<std::uint64_t> map_alias(AddressRange /*pages*/) { return std::nullopt; }
  virtual void unmap_alias(AddressRange /*alias*/) {}

  // These may be called only during one of this process's system calls.
  // Makes the call last that much longer.
  virtual void sleep(Time /*duration*/) {}
  // The fake file behind a descriptor; null if it is closed or real.
  virtual std::shared_ptr<File> file(int fd) = 0;
  // The real file behind a descriptor; nothing if it is closed.
  virtual std::optional<Inode> inode(int /*fd*/) { return std::nullopt; }
  // Gives the process a new close-on-exec descriptor. Returns it, or a negated errno.
  virtual int install(std::shared_ptr<File> file) = 0;
  // RLIMIT_MEMLOCK, if it is less than `bytes` and the process lacks CAP_IPC_LOCK.
  virtual std::optional<std::uint64_t> memlock_limit_below(std::uint64_t /*bytes*/) {
    return std::nullopt;
  }
  // Where the program made the call, such as "main (app.c:12)"; empty if that is not known.
  virtual std::string call_site() { return {}; }
  // The same, unnamed, for a warning that may never come. It should cost little.
  virtual CallStack call_stack() { return {}; }

  // Names a stack as call_site() would have. It may be called at any time, also after the exit.
  virtual std::string describe(const CallStack& /*stack*/) { return {}; }
};

struct Mapping {
  enum class Kind : std::uint8_t {
    kMemory,     // plain shared memory
    kIndex,      // shared memory that programs poll: loads are trapped, so that idle pollers park
    kRegisters,  // every access is trapped, and goes to System::load or System::store
  };
  Kind kind = Kind::kMemory;
  std::uint64_t address = 0;  // an offset in System::memory_fd(), or a register's system address
};

// An open file description.
class File {
 public:
  virtual ~File() = default;

  // What readlink shows for its descriptor: the node's path, or "anon_inode:[...]".
  virtual std::string path() const = 0;

  virtual int ioctl(Process& caller, std::uint32_t request, std::uint64_t argument) = 0;
  virtual int mmap(Process& caller, std::uint64_t offset, std::uint64_t bytes, int flags,
                   Mapping& result) = 0;

  // A command, which is taken whole. It never blocks: it gives EAGAIN while it needs an event, and,
  // if `may_wait`, EINPROGRESS while it would connect to a port where nothing listens.
  virtual int write(Process& /*caller*/, std::uint64_t /*address*/, std::uint64_t /*bytes*/,
                    bool /*may_wait*/) {
    return EINVAL;
  }
  // Linux calls a device node always ready, unless its driver has a poll method.
  virtual bool can_poll() const { return false; }

  // Event files. read() never blocks: it gives EAGAIN while readable() is false.
  virtual int read(Process& caller, std::uint64_t address, std::uint64_t bytes,
                   std::uint64_t& bytes_read) = 0;
  virtual bool readable() const = 0;
  // Set by the host; called after each new event, and when the last has gone.
  std::function<void()> on_readiness;

  // The last descriptor for the file has gone. `done` runs, at once or at a later simulated time,
  // when close() may return.
  virtual void release(std::function<void()> done) = 0;
};

class System {
 public:
  virtual ~System() = default;

  // The fake part of /sys and /dev.
  virtual const FileTree& tree() const = 0;

  // A program is about to read a counter, whose path has no link in it.
  virtual void refresh(std::string_view /*path*/) {}

  // Opens a node by its usual absolute path, such as "/dev/infiniband/uverbs0".
  virtual int open(Process& caller, std::string_view path, int flags,
                   std::shared_ptr<File>& result) = 0;

  // The messages that answer one of RDMA netlink. It takes no time, and changes nothing.
  virtual std::vector<std::uint8_t> ask_rdma_netlink(std::span<const std::uint8_t> /*request*/) {
    return {};
  }

  // A memfd with all the memory that the drivers allocate. It never shrinks.
  virtual int memory_fd() const = 0;

  // Register access by system address. A store of 4 or 8 bytes is posted, leaving the CPU at `at`.
  virtual void store(std::uint64_t address, std::span<const std::uint8_t> from, Time at) = 0;
  virtual void load(std::uint64_t address, std::span<std::uint8_t> into) = 0;

  // Between these two, the host promises that only the cards touch the programs' memory. Their
  // writes to it may then be held back until the end, which is `until` or sooner.
  virtual void begin_dma_batch(Time /*until*/) {}
  virtual void end_dma_batch() {}

  // The caller is about to make such a call, and has made it with success. No card runs between the
  // two. A move has only the second.
  virtual void before_remap(Process& /*caller*/, const Remap& /*remap*/) {}
  virtual void after_remap(Process& /*caller*/, const Remap& /*remap*/) {}

  // Set by the host, to wake parked threads. Each is called after the change.
  std::function<void(std::uint64_t offset, std::uint64_t bytes)> on_memory_written;  // in memory_fd
  std::function<void(Process& owner)> on_pinned_memory_written;
  std::function<void()> on_registers_changed;

  // What the checker is told; none of it changes the run.
  // The process's last successful File::mmap now lies at `address`.
  virtual void mapped(Process& /*caller*/, std::uint64_t /*address*/) {}
  // A munmap of MAP_FAILED, or of a range where such a mapping is or was. Others may come too.
  virtual void unmapped(Process& /*caller*/, std::uint64_t /*address*/, std::uint64_t /*bytes*/,
                        bool /*was_mapped*/) {}
  // Who made the store that comes next, and where.
  virtual void inspect_store(Process& /*caller*/, const CallStack& /*stack*/,
                             std::uint64_t /*address*/, std::span<const std::uint8_t> /*from*/) {}
  // The process has exited or run exec. Its files are released after this.
  virtual void ended(Process& /*process*/, bool /*by_signal*/) {}

  // Simulated time so far during which some close() was waiting for QPs to drain.
  virtual Time drain_time() const = 0;
};

}  // namespace hblsim::kernel
