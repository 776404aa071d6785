#include "cli/launch.h"

#include <fmt/core.h>

#include <cstdlib>
#include <stdexcept>

#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMaxCopies = 1024;

std::vector<host::Program> split_programs(const RunOptions& options) {
  const std::uint64_t copies = blame("-n", [&] { return parse_whole(options.copies); });
  if (copies < 1 || copies > kMaxCopies) {
    throw std::invalid_argument(fmt::format("-n takes 1 to {} copies, not {}", kMaxCopies, copies));
  }
  if (options.command.empty()) {
    throw std::invalid_argument("no program to run; try: hblsim run -- ibv_devinfo");
  }
  const host::Program blank{.copies = static_cast<unsigned>(copies)};
  std::vector<host::Program> programs{blank};
  for (const std::string& word : options.command) {
    if (word == ":") {
      programs.push_back(blank);
    } else {
      programs.back().argv.push_back(word);
    }
  }
  for (const host::Program& program : programs) {
    if (program.argv.empty()) throw std::invalid_argument("':' needs a program on each side");
  }
  return programs;
}

// The loader and libibverbs split their lists at these, and know no escape.
void check_listable(const fs::path& path, const char* separators) {
  const std::size_t at = path.string().find_first_of(separators);
  if (at == std::string::npos) return;
  throw std::invalid_argument(fmt::format("the loader cannot use {}: the path has a '{}' in it",
                                          path.string(), path.string()[at]));
}

bool has_file(const fs::path& folder, std::string_view prefix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(prefix)) return true;
  }
  return false;
}

// `given` is a library folder, or a build or a prefix that holds one.
fs::path provider_folder(const fs::path& given) {
  for (const char* below : {".", "lib", "lib64", "lib/x86_64-linux-gnu", "build/lib"}) {
    if (has_file(given / below, "libhbl.so.1")) return fs::canonical(given / below);
  }
  throw std::invalid_argument(fmt::format(
      fmt::runtime(fs::is_directory(given)
                       ? "no provider in {0}: libhbl.so.1 is neither there nor in {0}/lib"
                       : "no provider in {0}: it is not a folder{1}"),
      given.string(), did_you_mean(given.string(), {"builtin"})));
}

std::string prepended(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  const bool has_old = old != nullptr && *old != '\0';
  return fmt::format("{}={}{}{}", variable, item, has_old ? ":" : "", has_old ? old : "");
}

void add_provider(host::Launch& launch, const fs::path& folder) {
  check_listable(folder, ":;");
  launch.environment.push_back(prepended("LD_LIBRARY_PATH", folder));
  // libibverbs appends -rdmav<N>.so. A provider that has no such link registers itself as it loads.
  if (has_file(folder, "libhbl-rdmav")) {
    launch.environment.push_back("RDMAV_DRIVERS=" + (folder / "libhbl").string());
  } else {
    launch.extra_preloads.emplace_back("libhbl.so.1");
  }
}

}  // namespace

fs::path own_path() { return fs::read_symlink("/proc/self/exe"); }

fs::path own_libraries() {
  // Installed, they are in a folder that the loader never searches by itself.
  const fs::path lib = own_path().parent_path().parent_path() / "lib";
  return fs::is_directory(lib / "hblsim") ? lib / "hblsim" : lib;
}

Time time_limit(const RunOptions& options) {
  const Time limit =
      blame("--timeout", [&] { return parse_duration(options.timeout.value_or("0")); });
  return limit == Time{0} ? kNever : limit;
}

host::Launch plan_launch(const RunOptions& options) {
  const fs::path libraries = own_libraries();
  host::Launch launch{.programs = split_programs(options),
                      .preload = libraries / "libhblsim_preload.so",
                      .cpu = host::Cpu::parse(lower_case(options.cpu))};
  launch.prompt_stores = options.strict;
  if (!fs::exists(launch.preload)) {
    throw std::invalid_argument(fmt::format("{} is missing; hblsim needs it beside its own folder",
                                            launch.preload.string()));
  }
  const bool builtin = lower_case(options.provider) == "builtin";
  add_provider(launch, provider_folder(builtin ? libraries : fs::path(options.provider)));
  launch.timeout = time_limit(options);
  return launch;
}

}  // namespace hblsim::cli
