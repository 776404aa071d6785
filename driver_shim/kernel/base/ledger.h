// The checker's account of what each process has made and mapped, and where in its code.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "driver_shim/kernel/syscalls.h"
#include "sim/probes/log.h"

namespace hblsim::kernel {

struct Account;

// A place in a program, which can still be named after the program has gone.
struct Origin {
  // Such as "rank 0 at main (app.c:12)".
  std::string describe() const;
  bool is_running() const;

  std::shared_ptr<const Account> account;
  CallStack stack{};
};

// Something that can be mapped.
struct Mappable {
  std::string what;
  bool withdrawn = false;  // its object is gone
};

struct Leak {
  std::string what;
  Origin origin;
};

class Ledger {
 public:
  explicit Ledger(Log& log) : log_(log) {}

  Origin origin(Process& process, const CallStack& stack);

  // The events that System has under the same names.
  void mapped(Process& process, std::uint64_t address);
  void unmapped(Process& process, std::uint64_t address, std::uint64_t bytes, bool was_mapped);
  void ended(Process& process, bool by_signal);

  // An mmap has been granted; mapped() will say where.
  void granted(Process& process, std::shared_ptr<const Mappable> mappable, std::uint64_t bytes);
  // An ioctl is over. Returns what the process unmapped just before it, of objects still alive.
  std::vector<std::string> take_recent_unmaps(Process& process);

  // One warning for all. `kind` is what they are, and `fate` what the program failed to do.
  void report_leaks(std::string_view kind, std::string_view fate, std::vector<Leak> leaks);
  // The kernel was made to refuse a release, so the program cannot help leaking.
  void excuse_leaked_objects() { objects_excused_ = true; }
  bool objects_excused() const { return objects_excused_; }

 private:
  const std::shared_ptr<Account>& account_of(Process& process);

  Log& log_;
  std::map<const Process*, std::shared_ptr<Account>> accounts_;
  bool objects_excused_ = false;
};

}  // namespace hblsim::kernel
