#include "driver_shim/host/shared_channel.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <stdexcept>

#include "driver_shim/channel/version.h"
#include "driver_shim/kernel/file_tree.h"

namespace hblsim::host {

SharedChannel::SharedChannel(const kernel::System& system, const Params& params)
    : memory_(checked(memfd_create("hblsim-channel", MFD_CLOEXEC), "cannot create the channel")) {
  const std::string tree = std::filesystem::canonical(system.tree().stand_ins()) / "";
  if (tree.size() >= sizeof channel_->tree) {
    throw std::runtime_error(fmt::format("the path {} is too long; set a shorter TMPDIR", tree));
  }
  checked(fchmod(memory_.get(), S_IRUSR | S_IWUSR), "cannot protect the channel");
  checked(ftruncate(memory_.get(), sizeof(channel::Channel)), "cannot size the channel");
  void* const mapped =
      mmap(nullptr, sizeof(channel::Channel), PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0);
  checked(mapped == MAP_FAILED ? -1 : 0, "cannot map the channel");
  channel_ = static_cast<channel::Channel*>(mapped);

  channel_->version = channel::kVersion;
  // It keeps a program that outlives its run from joining another with the same pid.
  checked(getrandom(&channel_->token, sizeof channel_->token, 0), "cannot name the run");
  // A hand-off empties the processor's caches, and the program would pay for filling them.
  const Time quantum =
      std::max<Time>(params.quantum, std::chrono::microseconds(params.cpu_scale != 0 ? 20 : 0));
  channel_->settings = {params.store.count(),
                        params.load.count(),
                        params.clock_read.count(),
                        params.syscall.count(),
                        params.socket_send.count(),
                        quantum.count(),
                        params.poll_deadline_min.count(),
                        params.poll_deadline_max.count(),
                        params.cpu_scale,
                        params.tsc_mhz,
                        params.trap_rdtsc,
                        params.park_spinners,
                        params.wake_interval > Time{0},
                        params.fast_paths};
  channel_->memory_fd = system.memory_fd();
  channel_->tree_fd = system.tree().fd();
  tree.copy(channel_->tree.data(), tree.size());
  for (int fd = 0; fd < 3; ++fd) {
    struct stat status {};
    if (fstat(fd, &status) == 0) channel_->standard_files[fd] = {status.st_dev, status.st_ino};
  }
}

SharedChannel::~SharedChannel() { munmap(channel_, sizeof(channel::Channel)); }

std::string SharedChannel::variable() const {
  return fmt::format("{}={:08x}:{:08x}:{:016x}", channel::kVariable, getpid(), memory_.get(),
                     channel_->token);
}

}  // namespace hblsim::host
