#include "driver_shim/host/host.h"

#include "driver_shim/host/command.h"
#include "driver_shim/host/shared_channel.h"
#include "driver_shim/host/supervisor.h"

namespace hblsim::host {

Result Host::run(const Launch& launch) {
  const SharedChannel channel(system_, params_);
  channel.get().settings.prompt_stores = launch.prompt_stores;
  std::vector<Command> commands;
  try {
    commands = plan_commands(launch, channel.variable(), log_);
  } catch (const CannotRun& error) {
    log_.note("cannot-run", error.what());
    return {.status = error.status};
  }
  return Supervisor(system_, params_, log_, channel.get(), launch, std::move(commands)).run();
}

}  // namespace hblsim::host
