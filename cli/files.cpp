#include "cli/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "cli/workloads/workload_run.h"
#include "driver_shim/host/posix.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;
using Kind = Output::Kind;

// Where a write to `path` would make its file: a link is followed even if it leads to nothing yet.
fs::path destination(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  const fs::path whole = fs::weakly_canonical(fs::current_path() / path, error);
  return error ? fs::current_path() / path : whole;
}

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  if (fs::is_other(a, ignored)) return false;  // such as /dev/null
  return fs::equivalent(a, b, ignored) || destination(a) == destination(b);
}

// These give 0, or why not. Only a try tells: root may write anywhere, by the modes.
int try_new_file_in(const fs::path& folder) {
  std::string name = folder / ".hblsim-XXXXXX";
  const host::Fd file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) return errno;
  unlink(name.c_str());
  return write(file.get(), "", 1) == 1 ? 0 : errno;
}

int try_folder(fs::path folder) {
  std::error_code error;
  while (!fs::exists(folder, error) && !error) folder = folder.parent_path();
  return try_new_file_in(folder);
}

int try_output(const Output& output) {
  if (output.path.empty()) return ENOENT;
  if (output.kind == Kind::kFolder) return try_folder(destination(output.path));
  struct stat status {};
  if (stat(output.path.c_str(), &status) != 0) {
    return errno != ENOENT ? errno : try_new_file_in(destination(output.path).parent_path());
  }
  if (!S_ISREG(status.st_mode) && output.kind != Kind::kInPlace) {
    throw std::invalid_argument(
        fmt::format("{} {} is not a regular file", output.role, output.path.string()));
  }
  // Closing a pipe would end its reader.
  if (S_ISFIFO(status.st_mode)) return access(output.path.c_str(), W_OK) == 0 ? 0 : errno;
  if (!host::Fd(open(output.path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY))) return errno;
  return output.kind == Kind::kReplaced ? try_new_file_in(fs::absolute(output.path).parent_path())
                                        : 0;
}

}  // namespace

std::vector<Input> inputs_of(const RunOptions& options) {
  std::vector<Input> inputs;
  for (const std::string& config : options.model.configs) inputs.push_back({"--config", config});
  if (options.traffic) inputs.push_back({"the traffic file", *options.traffic});
  if (options.workload) {
    for (const fs::path& file : workload_files(*options.workload))
      inputs.push_back({"the workload", file});
  }
  if (options.recording) inputs.push_back({"the recording", *options.recording});
  if (std::error_code ignored; options.topology && fs::exists(*options.topology, ignored)) {
    inputs.push_back({"--topology", *options.topology});
  }
  for (const std::string& spec : options.rtl.specs) {
    for (const std::string_view item : split(spec, ',')) {
      const std::size_t equals = item.find('=');
      if (equals != std::string_view::npos) inputs.push_back({"--rtl", item.substr(equals + 1)});
    }
  }
  return inputs;
}

std::vector<Output> outputs_of(const RunOptions& options) {
  std::vector<Output> outputs;
  const auto add = [&](const char* option, const std::optional<std::string>& path,
                       Kind kind = Kind::kInPlace) {
    if (path) outputs.push_back({option, *path, kind});
  };
  add("--report", options.report);
  add("--record", options.record);
  add("--html", options.html);
  add("--wqes", options.wqes);
  add("--timeline", options.timeline);
  add("--pcap", options.pcap);
  add("--rtl-coverage", options.rtl.coverage, Kind::kShared);
  add("--waves", options.rtl.waves, Kind::kReplaced);
  add("--vectors", options.vectors, Kind::kFolder);
  return outputs;
}

void check_outputs(const std::vector<Output>& outputs, const std::vector<Input>& inputs) {
  std::vector<Input> taken = inputs;
  for (const Output& output : outputs) {
    for (const Input& other : taken) {
      if (!same_file(other.path, output.path)) continue;
      throw std::invalid_argument(
          fmt::format("{0} and {1} both name {2}, which {1} would overwrite", other.role,
                      output.role, output.path.string()));
    }
    taken.push_back({output.role, output.path});
    if (const int error = try_output(output)) {
      throw std::system_error(error, std::generic_category(),
                              "cannot write " + output.path.string());
    }
  }
}

std::string for_shell(const std::string& word) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("-_./=,:+@%").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string fingerprint(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
}

std::string fingerprint_of_file(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return "";
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return fingerprint(bytes.view());
}

}  // namespace hblsim::cli
