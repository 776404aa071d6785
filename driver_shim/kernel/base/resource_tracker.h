// The checker's record of what each process has made and mapped, and where in its code.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "driver_shim/kernel/syscalls.h"
#include "sim/probes/log.h"

namespace hblsim::kernel {

struct ProcessRecord;

// A place in a program, which can still be named after the program has gone.
struct Origin {
  // Such as "rank 0 at main (app.c:12)".
  std::string describe() const;
  // Such as " at main (app.c:12)"; empty if that is not known.
  std::string place() const;
  bool is_running() const;
  int pid() const;

  std::shared_ptr<const ProcessRecord> record;
  CallStack stack{};
};

// Something that can be mapped.
struct Mappable {
  std::string what;
  bool destroyed = false;  // its object is gone
};

struct Leak {
  std::string what;
  Origin origin;
};

class ResourceTracker {
 public:
  explicit ResourceTracker(Log& log) : log_(log) {}

  Origin origin(Process& process, const CallStack& stack);

  // The events that System has under the same names.
  void mapped(Process& process, std::uint64_t address);
  void unmapped(Process& process, std::uint64_t address, std::uint64_t bytes, bool was_mapped);
  void ended(Process& process, bool by_signal);

  // A driver has accepted an mmap; mapped() will say where.
  void begin_mmap(Process& process, std::shared_ptr<const Mappable> mappable, std::uint64_t bytes);
  // An ioctl is over. Returns what the process unmapped just before it, of objects still alive.
  std::vector<std::string> take_recent_unmaps(Process& process);

  // One warning for all. `kind` is what they are, and `mistake` what the program failed to do.
  void report_leaks(std::string_view kind, std::string_view mistake, std::vector<Leak> leaks);
  // The kernel was made to refuse a release, so the program cannot avoid a leak.
  void ignore_object_leaks() { object_leaks_ignored_ = true; }
  bool object_leaks_ignored() const { return object_leaks_ignored_; }

 private:
  const std::shared_ptr<ProcessRecord>& record_of(Process& process);

  Log& log_;
  std::map<const Process*, std::shared_ptr<ProcessRecord>> records_;
  bool object_leaks_ignored_ = false;
};

}  // namespace hblsim::kernel
