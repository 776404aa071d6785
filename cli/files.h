// The files that a command names. These checks come before any output is opened, so that a command
// that is refused leaves every file as it was. They throw an exception that explains itself.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"

namespace hblsim::cli {

struct Input {
  std::string role;  // the option, or what a message calls the file
  std::filesystem::path path;
};

struct Output {
  enum class Kind : std::uint8_t {
    kInPlace,   // it may be a device or a pipe
    kReplaced,  // a regular file, made with the help of others beside it
    kShared,    // a regular file to which any number of runs add
    kFolder,    // made if it is absent
  };

  std::string role;
  std::filesystem::path path;
  Kind kind = Kind::kInPlace;
};

// The programs aside.
std::vector<Input> inputs_of(const RunOptions& options);
std::vector<Output> outputs_of(const RunOptions& options);

// Each output can be written, and is neither an input nor another output, under any name.
void check_outputs(const std::vector<Output>& outputs, const std::vector<Input>& inputs = {});

// Tells the parts of one job whether they had the same input.
std::string fingerprint(std::string_view bytes);
// Empty if it is not a regular file.
std::string fingerprint_of_file(const std::filesystem::path& path);

// `word` as it must be typed to a shell.
std::string for_shell(const std::string& word);

}  // namespace hblsim::cli
