#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

struct Dwfl;

namespace hblsim::host {

// Names places in one process's code, from its symbols and debug information.
class CallSites {
 public:
  explicit CallSites(pid_t pid);

  // The innermost frame that is the program's own rather than a system library's or the provider's,
  // as "function (file.c:12)" or "function (program+0x1234)"; empty if there is none.
  std::string describe(std::span<const std::uint64_t> return_addresses);

 private:
  // Empty for a frame that is not the program's own; nothing if no known file holds the address.
  std::optional<std::string> look_up(std::uint64_t address) const;
  void read_mappings();

  pid_t pid_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::map<std::uint64_t, std::string> known_;
};

}  // namespace hblsim::host
