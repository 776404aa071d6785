#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver_shim/host/call_site.h"
#include "driver_shim/host/files.h"
#include "driver_shim/host/shared_pages.h"
#include "driver_shim/host/thread_handoff.h"
#include "driver_shim/host/timers.h"
#include "driver_shim/kernel/syscalls.h"
#include "sim/probes/log.h"

namespace hblsim::host {

// A program's image, from when it joins until it exits or runs exec.
class Process final : public kernel::Process {
 public:
  struct Services {
    channel::Channel& channel;
    ThreadHandoff& handoff;
    Files& files;
    ProgramClock& clock;
    Log& log;
    kernel::System& system;
  };

  Process(Services services, pid_t pid, std::string name);

  std::string name() const override { return name_; }
  unsigned rank() const override;
  bool has_capability(unsigned capability) const override;
  std::uint64_t clock_ns(int clock, Time at) const override;
  bool read(std::uint64_t address, std::span<std::uint8_t> into) override;
  bool write(std::uint64_t address, std::span<const std::uint8_t> from) override;
  bool writable(std::uint64_t address, std::uint64_t bytes) override;
  bool on_huge_pages(std::uint64_t address, std::uint64_t bytes) override;
  bool is_private(std::uint64_t address, std::uint64_t bytes) override;
  void share(AddressRange pages) override;
  void unshare(std::uint64_t address) override;
  std::uint8_t* direct(AddressRange range) override;
  void count_pins(AddressRange pages, int change) override;
  bool force_read(std::uint64_t address, std::span<std::uint8_t> into) override;
  bool force_write(std::uint64_t address, std::span<const std::uint8_t> from) override;
  std::vector<AddressRange> shared_mappings(AddressRange range) override;
  std::optional<std::uint64_t> map_alias(AddressRange pages) override;
  void unmap_alias(AddressRange alias) override;
  std::optional<std::uint64_t> memlock_limit_below(std::uint64_t bytes) override;
  void sleep(Time duration) override;
  std::shared_ptr<kernel::File> file(int fd) override;
  std::optional<kernel::Inode> inode(int fd) override;
  int install(std::shared_ptr<kernel::File> file) override;
  std::string call_site() override { return describe(call_stack()); }
  kernel::CallStack call_stack() override;
  std::string describe(const kernel::CallStack& stack) override {
    return call_sites_.describe(stack);
  }

  // `flags` may have O_CLOEXEC and O_NONBLOCK.
  int install(const std::shared_ptr<kernel::File>& file, int flags, int clock = 0);
  // The bytes of those watches that lie in this process, one after another.
  std::vector<std::uint8_t> read_watched(const std::vector<channel::Watch>& watches);
  // The program has made the pages that were shared from `address` its own again.
  void taken_back(std::uint64_t address) { shared_.erase(address); }
  // The size of the System V segment that is attached at `address`, or 0.
  std::uint64_t segment_bytes(std::uint64_t address) const;
  // The paths of the libibverbs and the provider that it has loaded, once and for the log.
  void log_libraries();

  pid_t pid() const override { return pid_; }
  // From now on every access fails, and none of the services is used.
  void end();

  std::vector<Thread*> threads;
  unsigned threads_so_far = 0;
  Thread* caller = nullptr;  // whose system call is being served
  bool in_exec = false;
  bool exiting = false;  // it has called exit, and was not killed
  std::map<std::uint64_t, SignalTimer> timers;

 private:
  bool reachable() const { return !ended_ && !in_exec; }
  bool copy(bool to_program, std::uint64_t address, std::span<std::uint8_t> bytes);
  bool copy_by_system_call(bool to_program, std::uint64_t address, std::span<std::uint8_t> bytes);
  bool copy_by_remote_call(bool to_program, std::uint64_t address, std::span<std::uint8_t> bytes);
  // A negated errno if no thread can run it.
  std::int64_t remote_call(channel::RemoteCall::Kind kind, std::uint64_t a = 0, std::uint64_t b = 0,
                           std::uint64_t c = 0);
  bool may_share(AddressRange pages) const;

  Services services_;
  pid_t pid_;
  std::string name_;
  bool ended_ = false;
  bool direct_copies_refused_ = false;
  bool libraries_logged_ = false;
  CallSites call_sites_;
  std::map<std::uint64_t, SharedPages> shared_;  // by the program's address
};

}  // namespace hblsim::host
