// A whole run of channel_guest, which sends the messages.
#include "driver_shim/host/host.h"
#include "sim/core/timed_event.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/world.h"

namespace hblsim::fuzz {

Tally channel(Input input) {
  using namespace std::chrono_literals;
  Choices choices(input);
  World& world = World::choose(choices);
  const std::string file = world.scratch.write("input", {input.begin(), input.end()});
  const host::Launch launch{
      .programs = {{{test::build_dir() / "tests/bin/channel_guest", file}, 1 + choices.below(2)}},
      .preload = test::build_dir() / "tests/bin/libchannel_sender.so",
      .cpu = {host::Cpu::Mode::kNone},
      .timeout = now() - world.kernel.drain_time() + 500us,
      .prompt_stores = choices.rarely()};
  const int status = host::Host(world.kernel, {}, world.log).run(launch).status;
  simulate(2 * world.params.qp_drain);
  world.log.flush();
  if (status > host::kTimedOut && status <= host::kNotFound)
    throw std::runtime_error(fmt::format("the run ended with status {}", status));
  return {status == 0 ? 1U : 0U, status == 1 ? 1U : 0U};
}

}  // namespace hblsim::fuzz
