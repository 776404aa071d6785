// The soak's program; docs/internals/testing.md gives the method.
//
//   soak_guest SIMULATOR_PID direct|standard SEED ROUNDS WQES
//
// It starts pair after pair of ends, kills some, and samples the simulator between pairs.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "hbl_perf/lib/check.h"
#include "hbl_perf/lib/file.h"
#include "tests/soak/plan.h"

namespace soak {
namespace {

namespace fs = std::filesystem;
using hbl::check_call;
using hbl::File;

constexpr std::uint64_t kSamples = 20;
constexpr unsigned kMaxRoundsOfAPair = 8;
constexpr std::chrono::seconds kQpDrain{5};

Plan& map_plan(int memory) {
  void* plan = mmap(nullptr, sizeof(Plan), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  hbl::check(plan == MAP_FAILED ? errno : 0, "mapping the plan");
  return *static_cast<Plan*>(plan);
}

class Conductor {
 public:
  Conductor(const std::string& simulator, bool standard_verbs, std::uint64_t seed,
            std::uint64_t rounds, std::uint64_t wqes)
      : simulator_("/proc/" + simulator),
        wanted_rounds_(rounds),
        random_{seed},
        memory_(check_call(memfd_create("soak", 0), "memfd_create")),
        plan_(map_plan(memory_.fd())) {
    check_call(ftruncate(memory_.fd(), sizeof plan_), "ftruncate");
    plan_.standard_verbs = standard_verbs;
    plan_.seed = seed;
    plan_.wqes_per_round = (wqes + 2 * rounds - 1) / (2 * rounds);
  }

  void run() {
    for (std::uint64_t samples = 0; rounds_ < wanted_rounds_;) {
      play_pair();
      if (rounds_ * kSamples < (samples + 1) * wanted_rounds_) continue;
      ++samples;
      sample();
    }
    std::printf("whole rounds %lu\nverified wqes %lu\nverified bytes %lu\nprograms %lu\n", rounds_,
                wqes_, bytes_, programs_);
    std::printf("killed opening %u\nkilled writing %u\nkilled closing %u\n", kills_[kOpening],
                kills_[kWriting], kills_[kClosing]);
  }

 private:
  void play_pair() {
    plan_.first_round += plan_.rounds;
    plan_.rounds = 1 + random_.below(kMaxRoundsOfAPair);
    const unsigned victims = random_.below(4);  // a bit for each side
    const auto phase = static_cast<Phase>(random_.below(kPhases));

    std::array<int, 2> sockets{};
    std::array<int, 2> cue{};
    check_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()), "socketpair");
    check_call(pipe2(cue.data(), O_CLOEXEC), "pipe");
    for (const unsigned side : {0, 1}) {
      plan_.sides[side] = {sockets[side], (victims >> side & 1) != 0 ? cue[1] : -1, phase};
    }
    const std::array<pid_t, 2> ends{start_end(0), start_end(1)};
    for (const int given_away : {sockets[0], sockets[1], cue[1]}) close(given_away);

    const File cues(cue[0]);
    if (char byte = 0; read(cues.fd(), &byte, 1) == 1) {
      std::this_thread::sleep_for(plan_.phase_times[phase] * random_.below(1000) / 1000);
      for (const unsigned side : {0, 1}) {
        if (plan_.sides[side].cue_pipe >= 0) check_call(kill(ends[side], SIGKILL), "kill");
      }
    }
    for (const unsigned side : {0, 1}) collect(ends[side], plan_.sides[side]);
    rounds_ += std::min(plan_.sides[0].whole_rounds, plan_.sides[1].whole_rounds);
  }

  pid_t start_end(unsigned side) {
    ++programs_;
    const pid_t child = check_call(fork(), "fork");
    if (child != 0) return child;
    for (const int kept : {plan_.sides[side].peer_socket, plan_.sides[side].cue_pipe}) {
      fcntl(kept, F_SETFD, 0);
    }
    execl("/proc/self/exe", "soak_guest", std::to_string(memory_.fd()).c_str(),
          std::to_string(side).c_str(), nullptr);
    std::_Exit(1);
  }

  void collect(pid_t end, const Side& side) {
    int status = 0;
    check_call(waitpid(end, &status, 0), "waitpid");
    if (side.cue_pipe >= 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
      ++kills_[side.phase];
    } else if (status != 0) {
      throw std::runtime_error("an end failed, with wait status " + std::to_string(status));
    }
    wqes_ += side.wqes_verified;
    bytes_ += side.bytes_verified;
  }

  void sample() const {
    std::this_thread::sleep_for(2 * kQpDrain);  // until the driver has let go of killed programs
    std::uint64_t resident_kib = 0;
    std::ifstream status(simulator_ / "status");
    for (std::string word; status >> word;) {
      std::uint64_t kib = 0;
      if ((word == "RssAnon:" || word == "RssShmem:") && status >> kib) resident_kib += kib;
    }
    std::ifstream maps(simulator_ / "maps");
    std::printf("sample %lu %lu %ld %ld\n", rounds_, resident_kib,
                std::distance(fs::directory_iterator(simulator_ / "fd"), {}),
                std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
    std::fflush(stdout);
  }

  fs::path simulator_;
  std::uint64_t wanted_rounds_;
  Random random_;
  File memory_;
  Plan& plan_;
  std::uint64_t rounds_ = 0;
  std::uint64_t wqes_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t programs_ = 0;
  std::array<unsigned, kPhases> kills_{};
};

}  // namespace
}  // namespace soak

int main(int argc, char** argv) {
  try {
    if (argc == 3) return soak::play_end(soak::map_plan(std::stoi(argv[1])), std::stoi(argv[2]));
    const std::string verbs = argc == 6 ? argv[2] : "";
    if (verbs != "direct" && verbs != "standard")
      throw std::invalid_argument(
          "usage: soak_guest SIMULATOR_PID direct|standard SEED ROUNDS WQES");
    soak::Conductor(argv[1], verbs == "standard", std::stoul(argv[3]), std::stoul(argv[4]),
                    std::stoul(argv[5]))
        .run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "soak: %s\n", error.what());
    return 1;
  }
}
