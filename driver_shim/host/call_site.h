#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

struct Dwfl;
struct Dwfl_Module;

namespace hblsim::host {

// Names places in one process's code, from its symbols and debug information.
class CallSites {
 public:
  explicit CallSites(pid_t pid);

  // The innermost two frames that are the program's own, joined by "from", each as
  // "function (file.c:12)" or "function (program+0x1234)"; empty if there is none. Two of the
  // provider's come first, if it has line numbers.
  std::string describe(std::span<const std::uint64_t> return_addresses);

  // Makes sure that the addresses can still be described once the process has gone.
  void locate(std::span<const std::uint64_t> return_addresses);
  void forget_process() { pid_ = 0; }

 private:
  struct Frame {
    std::string name;  // empty for a system library's
    bool in_provider = false;
  };

  // Null if no known file holds the address.
  Dwfl_Module* module_at(std::uint64_t address) const;
  Frame look_up(std::uint64_t address) const;
  void read_mappings();

  pid_t pid_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::map<std::uint64_t, std::optional<Frame>> known_;  // located, and perhaps looked up
};

}  // namespace hblsim::host
