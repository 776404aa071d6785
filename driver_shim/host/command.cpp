#include "driver_shim/host/command.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "driver_shim/channel/version.h"
#include "driver_shim/host/posix.h"

namespace hblsim::host {
namespace {

using Environment = std::map<std::string, std::string>;

void assign(Environment& environment, std::string_view entry) {
  const std::size_t equals = entry.find('=');
  if (equals == std::string_view::npos) return;
  environment[std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
}

void prepend(std::string& list, const std::string& item, char separator) {
  list = list.empty() ? item : item + separator + list;
}

void check_preloadable(const std::string& path) {
  if (path.find_first_of(" :") == std::string::npos) return;
  throw CannotRun(
      kSimulatorFailed,
      fmt::format("cannot preload '{}': the loader takes no space or colon in such a path; move it",
                  path));
}

Environment environment_for(const Launch& launch, const std::string& channel_variable) {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) assign(environment, *entry);
  for (const std::string& entry : launch.environment) assign(environment, entry);
  assign(environment, channel_variable);

  std::vector<std::string> preloads{std::filesystem::absolute(launch.preload)};
  preloads.insert(preloads.end(), launch.extra_preloads.begin(), launch.extra_preloads.end());
  check_shim(preloads[0]);
  for (const std::string& preload : launch.extra_preloads) check_preloadable(preload);
  prepend(environment["LD_PRELOAD"], fmt::format("{}", fmt::join(preloads, ":")), ':');
  // AddressSanitizer wants to be the first library, and valgrind is lazy with registers at a fault.
  prepend(environment["ASAN_OPTIONS"], "verify_asan_link_order=0", ':');
  prepend(environment["VALGRIND_OPTS"],
          "--px-default=allregs-at-mem-access --px-file-backed=allregs-at-mem-access", ' ');
  // OpenMP's idle threads would count their spins before they sleep, and be parked by force.
  environment.try_emplace("OMP_WAIT_POLICY", "passive");
  // In every MPI rank, hwloc would try ten X displays, and each connect would wait for a listener.
  environment.try_emplace("HWLOC_COMPONENTS", "-gl");
  return environment;
}

// Returns 0, or why not.
int check_executable(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

std::string find_program(const std::string& name, const Environment& environment) {
  int error = ENOENT;
  if (name.find('/') != std::string::npos) {
    error = check_executable(name);
    if (error == 0) return name;
  } else if (!name.empty()) {
    const std::string folders =
        environment.contains("PATH") ? environment.at("PATH") : "/bin:/usr/bin";
    for (std::size_t start = 0, end = 0; start <= folders.size(); start = end + 1) {
      end = std::min(folders.find(':', start), folders.size());
      std::string path = (end == start ? "." : folders.substr(start, end - start)) + "/" + name;
      const int problem = check_executable(path);
      if (problem == 0) return path;
      if (problem == EACCES && access(path.c_str(), F_OK) == 0) error = problem;
    }
  }
  throw CannotRun(error == ENOENT || error == ENOTDIR ? kNotFound : kCannotExecute,
                  fmt::format("cannot run '{}': {}", name, std::strerror(error)));
}

// Why the loader will not put the shim into a program; null if it will.
const char* why_out_of_reach(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Elf64_Ehdr header{};
  struct stat status {};
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || fstat(file.get(), &status) != 0) {
    return nullptr;
  }
  if (header.e_machine != EM_X86_64) return "is not an x86-64 program";
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "is set-user-ID";
  if (getuid() != 0 && fgetxattr(file.get(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities";
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    const auto offset = static_cast<off_t>(header.e_phoff + i * sizeof segment);
    if (pread(file.get(), &segment, sizeof segment, offset) > 0 && segment.p_type == PT_INTERP) {
      return nullptr;
    }
  }
  return "is statically linked";
}

}  // namespace

void check_shim(const std::filesystem::path& shim) {
  const std::string bytes = read_text(shim);
  if (bytes.empty()) {
    throw CannotRun(kSimulatorFailed, fmt::format("the shim, {}, is missing", shim.string()));
  }
  if (bytes.find(channel::kStamp.data()) == std::string::npos) {
    throw CannotRun(kSimulatorFailed,
                    fmt::format("the shim, {}, is from another build of hblsim; build or install "
                                "the two together",
                                shim.string()));
  }
  check_preloadable(shim);
}

std::string find_program(const std::string& name) {
  Environment environment;
  if (const char* folders = std::getenv("PATH")) environment["PATH"] = folders;
  return find_program(name, environment);
}

std::vector<std::string> needed_libraries(const std::string& path) {
  std::vector<std::string> names;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry{};
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
      if (entry.d_tag != DT_NEEDED) continue;
      if (const char* name = elf_strptr(elf.get(), header.sh_link, entry.d_un.d_val)) {
        names.emplace_back(name);
      }
    }
  }
  return names;
}

std::vector<Command> plan_commands(const Launch& launch, const std::string& channel_variable,
                                   Log& log) {
  Environment environment = environment_for(launch, channel_variable);
  unsigned ranks = 0;
  for (const Program& program : launch.programs) ranks += program.copies;
  environment["HBLSIM_RANKS"] = std::to_string(ranks);

  std::vector<Command> commands;
  for (const Program& program : launch.programs) {
    if (program.argv.empty()) throw CannotRun(kSimulatorFailed, "a program has no name");
    Command command{.path = find_program(program.argv[0], environment), .argv = program.argv};
    if (const char* why = why_out_of_reach(command.path)) {
      log.note(command.path,
               fmt::format("{} {}, so the shim cannot be loaded into it and it will see no cards; "
                           "use a dynamically linked x86-64 build",
                           command.path, why));
    }
    command.is_debugger = std::filesystem::path(command.path).filename() == "gdb";
    Environment its_own = environment;
    for (const std::string& entry : program.environment) assign(its_own, entry);
    for (unsigned copy = 0; copy < program.copies; ++copy) {
      its_own["HBLSIM_RANK"] = std::to_string(commands.size());
      commands.push_back(command);
      for (const auto& [name, value] : its_own) {
        commands.back().environment.push_back(fmt::format("{}={}", name, value));
      }
    }
  }
  return commands;
}

}  // namespace hblsim::host
