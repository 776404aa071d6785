// The program of the channel's fuzz target. Its argument is a file with the input, and it exits
// with 1 if the simulator refused any message.
#include <sys/resource.h>

#include <csignal>
#include <optional>
#include <vector>

#include "tests/driver_shim/kernel/linux.h"
#include "tests/fuzz/channel_sender.h"

int main(int /*argc*/, char** argv) {
  using namespace hblsim;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::vector<std::uint8_t> input(1 << 16);
  input.resize(read(open(argv[1], O_RDONLY), input.data(), input.size()));
  closefrom(3);
  std::signal(SIGALRM, [](int) {});

  fuzz::Choices choices(input);
  const unsigned chip = choices.below(3);
  choices.any<std::uint16_t>();  // these are for the simulator's side
  test::Linux os;
  std::optional<test::Endpoint> end;
  if (choices.flag() && chip != 2) {
    // Files, mappings and work in flight, for the messages to meet.
    end.emplace(os, std::atoi(std::getenv("HBLSIM_RANK")),
                test::EndpointOptions{.gaudi3 = chip == 1});
    end->connect();
    end->post(end->buffer_address, 64);
    end->ring();
  }
  _exit(fuzz::send_messages(choices) ? 0 : 1);
}
