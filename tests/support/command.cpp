#include "tests/support/command.h"

#include <sys/wait.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace hblsim::test {

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "hblsim-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& text) const {
  std::ofstream(path_ / name, std::ios::binary) << text;
  return path_ / name;
}

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::filesystem::path build_dir() {
  // Tests are built into <build>/tests/bin.
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path().parent_path();
}

Outcome run(const std::string& command, int limit_s) {
  const Scratch scratch;
  const std::string build = build_dir();
  const std::string line = "PATH='" + build + "/bin':'" + build + "/tests/bin':\"$PATH\" " +
                           "timeout -k 2 " + std::to_string(limit_s) + " bash '" +
                           scratch.write("command", command) + "' </dev/null >'" + scratch / "out" +
                           "' 2>'" + scratch / "err" + "'";
  const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(scratch / "out"), read_file(scratch / "err")};
}

}  // namespace hblsim::test
