// What `hblsim doctor` tries. docs/guides/install.md lists it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hblsim::cli::doctor {

struct Finding {
  enum class Verdict : std::uint8_t {
    kOk,
    kWarning,  // runs work, but lose something
    kFailure,  // no run can work
    kSkipped,
  };

  Verdict verdict;
  std::string topic;
  std::string text;
  std::string remedy{};
};

// What Linux must allow.
Finding check_temporary_folder();
Finding check_channel();
Finding check_memory_access();
Finding check_fixed_addresses();
Finding check_tsc_trap();

// What is loaded into programs. `provider` is the value of --provider.
Finding check_libraries(const std::string& provider);
// A real run, which shows which libibverbs and provider load, and whether they work together.
std::vector<Finding> check_transfer(const std::string& provider);

std::vector<Finding> check_tools();

}  // namespace hblsim::cli::doctor
