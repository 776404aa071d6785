#include "cli/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "cli/messages.h"
#include "driver_shim/host/command.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMaxCopies = 1024;
constexpr std::string_view kShippingVerbs = "libibverbshl.so.1";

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
      given.string(), did_you_mean(given.string(), {"builtin", "shipping"})));
}

// What makes a program load the provider in `folder`. The loader looks in `last` after all else.
std::vector<std::string> provider_environment(const fs::path& folder, const fs::path& last = {}) {
  check_listable(folder, ":;");
  std::string search = "LD_LIBRARY_PATH=" + folder.string();
  for (const char* more :
       {static_cast<const char*>(std::getenv("LD_LIBRARY_PATH")), last.c_str()}) {
    if (more != nullptr && *more != '\0') search += fmt::format(":{}", more);
  }
  std::vector<std::string> environment{search};
  // libibverbs appends -rdmav<N>.so.
  if (has_file(folder, "libhbl-rdmav")) {
    environment.push_back("RDMAV_DRIVERS=" + (folder / "libhbl").string());
  }
  if (has_file(folder, kShippingVerbs) && std::getenv("RDMA_CORE_LIB") == nullptr)
    environment.push_back("RDMA_CORE_LIB=" + folder.string());
  return environment;
}

enum class Abi : std::uint8_t { kUnknown, kUpstream, kShipping };

// The first word that is a program of either ABI decides, so that one behind gdb or mpirun counts.
Abi abi_of(const host::Program& program) {
  for (const std::string& word : program.argv) {
    try {
      const auto needed = host::needed_libraries(host::find_program(word));
      if (std::ranges::count(needed, kShippingVerbs) != 0) return Abi::kShipping;
      if (std::ranges::count(needed, "libhbl.so.1") != 0) return Abi::kUpstream;
    } catch (const host::CannotRun&) {
      continue;  // an ordinary argument
    }
  }
  return Abi::kUnknown;
}

fs::path own_shipping_root() {
  const fs::path libraries = own_libraries();
  return (libraries.filename() == "hblsim" ? libraries : libraries.parent_path()) / "shipping";
}

void use_provider(host::Launch& launch, const fs::path& given) {
  const fs::path folder = provider_folder(given);
  launch.environment = provider_environment(folder);
  // A provider that libibverbs cannot find by name registers itself as it loads.
  if (!has_file(folder, "libhbl-rdmav")) launch.extra_preloads.emplace_back("libhbl.so.1");
}

// Each program gets the ABI that it is linked for, since the other would misread its structures.
void use_own_providers(host::Launch& launch, Abi otherwise) {
  const fs::path shipping = own_shipping_root() / "build/lib";
  // With `shipping` last, a program hidden in a script finds libibverbshl, which says what is
  // wrong.
  launch.environment = provider_environment(provider_folder(own_libraries()), shipping);
  if (std::getenv("RDMA_CORE_LIB") == nullptr) {
    launch.environment.push_back("RDMA_CORE_LIB=" + shipping.string());
  }
  for (host::Program& program : launch.programs) {
    const Abi linked = abi_of(program);
    if (linked == Abi::kUpstream && otherwise == Abi::kShipping) {
      note(fmt::format(
          "--provider shipping has no effect on {}, which is linked for the upstream ABI",
          program.argv[0]));
    }
    if ((linked == Abi::kUnknown ? otherwise : linked) == Abi::kShipping) {
      program.environment = provider_environment(provider_folder(shipping));
    }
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
  if (const std::string name = lower_case(options.provider);
      name == "builtin" || name == "shipping") {
    use_own_providers(launch, name == "shipping" ? Abi::kShipping : Abi::kUpstream);
  } else {
    use_provider(launch, options.provider);
  }
  launch.timeout = time_limit(options);
  return launch;
}

}  // namespace hblsim::cli
