// A plug-in whose design runs in another simulator. A copy named FILE.so takes its ports from
// FILE.so.d/ports, and starts FILE.so.d/run, which serves all its instances.
// docs/reference/bridge.md gives the protocol.
#include <dlfcn.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "abi.h"

extern "C" [[gnu::visibility("default")]] const hblsim_rtl_plugin* hblsim_rtl_entry();

namespace {

std::size_t bytes_of(const hblsim_rtl_port& port) { return (port.width + 7) / 8; }

struct Design {
  Design() {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&bytes_of), &self);
    folder = std::filesystem::canonical(self.dli_fname).string() + ".d";
    std::ifstream file(folder + "/ports");
    std::string line;
    std::string word;
    if (!std::getline(file, line) || line != "hblsim-bridge 1" || !(file >> word >> instances)) {
      std::fprintf(stderr, "hblsim: %s/ports is missing, or is not a bridge's file of version 1\n",
                   folder.c_str());
      return;
    }
    for (std::uint32_t width = 0; file >> word >> width >> names.emplace_back();) {
      ports.push_back({names.back().c_str(), width, word == "input" ? 1U : 0U});
    }
  }

  std::string folder;
  std::uint32_t instances = 0;
  std::deque<std::string> names;
  std::vector<hblsim_rtl_port> ports;
};

const Design& design() {
  static const Design only;
  return only;
}

// The other process. Its standard input is our socket, and it ends when that closes.
class Simulator {
 public:
  Simulator() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot make the bridge's socket");
    }
    socket_ = ends[0];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    // Standard output belongs to the programs.
    posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    // In a session of its own, Ctrl-C reaches hblsim alone, which can then end the run in order.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    std::string program = design().folder + "/run";
    const std::array<char*, 2> arguments{program.data(), nullptr};
    const int error =
        posix_spawn(&child_, program.c_str(), &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (error == 0) return;
    close(socket_);
    throw std::system_error(error, std::generic_category(), "cannot start " + program);
  }
  // Its waves are whole only once it has ended.
  ~Simulator() {
    close(socket_);
    waitpid(child_, nullptr, 0);
  }
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;

  // A forked copy of hblsim needs its own.
  static Simulator& of_this_process() {
    static std::unique_ptr<Simulator> only;
    if (!only || only->parent_ != getpid()) only = std::make_unique<Simulator>();
    return *only;
  }

  std::uint32_t take_slot() {
    if (slots_taken_ < design().instances) return slots_taken_++;
    throw std::runtime_error("the run needs more than the bridge's " +
                             std::to_string(design().instances) +
                             " instances of the design; build it with a larger --instances");
  }

  void write(const std::string& bytes) const {
    transfer(bytes.size(), [&](std::size_t done) {
      return send(socket_, bytes.data() + done, bytes.size() - done, MSG_NOSIGNAL);
    });
  }
  std::string read(std::size_t count) const {
    std::string bytes(count, '\0');
    transfer(count,
             [&](std::size_t done) { return recv(socket_, bytes.data() + done, count - done, 0); });
    return bytes;
  }

 private:
  static void transfer(std::size_t count, const auto& some) {
    for (std::size_t done = 0; done < count;) {
      const ssize_t moved = TEMP_FAILURE_RETRY(some(done));
      if (moved <= 0) throw std::runtime_error("the simulator has ended; its own output says why");
      done += moved;
    }
  }

  pid_t parent_ = getpid();
  pid_t child_ = 0;
  int socket_ = -1;
  std::uint32_t slots_taken_ = 0;
};

class Instance {
 public:
  Instance() {
    for (const hblsim_rtl_port& port : design().ports) values_.emplace_back((port.width + 63) / 64);
  }

  void* storage(std::uint32_t port) { return values_[port].data(); }

  const char* eval() {
    try {
      exchange();
    } catch (const std::exception& error) {
      complaint_ = error.what();
    }
    return complaint_.empty() ? nullptr : complaint_.c_str();
  }

 private:
  void exchange() {
    Simulator& simulator = Simulator::of_this_process();
    // Not before, because hblsim also makes an instance only to look at its ports.
    if (!slot_) slot_ = simulator.take_slot();
    const std::vector<hblsim_rtl_port>& ports = design().ports;

    std::string request(reinterpret_cast<const char*>(&*slot_), sizeof *slot_);
    std::uint32_t complaint_bytes = 0;
    std::size_t answer_bytes = sizeof complaint_bytes;
    for (std::uint32_t i = 0; i < ports.size(); ++i) {
      if (ports[i].is_input != 0) {
        request.append(static_cast<const char*>(storage(i)), bytes_of(ports[i]));
      } else {
        answer_bytes += bytes_of(ports[i]);
      }
    }
    simulator.write(request);

    const std::string answer = simulator.read(answer_bytes);
    const char* next = answer.data();
    for (std::uint32_t i = 0; i < ports.size(); ++i) {
      if (ports[i].is_input != 0) continue;
      std::memcpy(storage(i), next, bytes_of(ports[i]));
      next += bytes_of(ports[i]);
    }
    std::memcpy(&complaint_bytes, next, sizeof complaint_bytes);
    complaint_ = simulator.read(complaint_bytes);
  }

  std::vector<std::vector<std::uint64_t>> values_;
  std::optional<std::uint32_t> slot_;
  std::string complaint_;
};

Instance& self(void* instance) { return *static_cast<Instance*>(instance); }

}  // namespace

const hblsim_rtl_plugin* hblsim_rtl_entry() {
  static const hblsim_rtl_plugin plugin{
      HBLSIM_RTL_ABI_VERSION,
      static_cast<std::uint32_t>(design().ports.size()),
      design().ports.data(),
      []() -> void* { return new Instance; },
      [](void* instance) { delete &self(instance); },
      [](void* instance, std::uint32_t port) { return self(instance).storage(port); },
      [](void* instance, std::uint64_t /*time_ps*/) { return self(instance).eval(); }};
  return &plugin;
}
