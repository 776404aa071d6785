// Runs shell commands for end-to-end tests.
#pragma once

#include <filesystem>
#include <string>

namespace hblsim::test {

struct Outcome {
  int status;  // as a shell gives it: 128 + n for signal n
  std::string out;
  std::string err;
};

// A folder of the test's own, removed with all in it.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string operator/(const std::string& name) const { return path_ / name; }
  // Returns the file's path.
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::string& path);

// The build's root folder.
std::filesystem::path build_dir();

// Runs `command` in bash, with the built programs and test programs first in PATH and no input.
// It is killed, with its process group, after `limit_s` seconds.
Outcome run(const std::string& command, int limit_s = 120);

}  // namespace hblsim::test
