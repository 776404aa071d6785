// The command descriptor of a Gaudi.
#pragma once

#include "driver_shim/kernel/hbl/nic_device.h"

namespace hblsim::kernel {

std::shared_ptr<File> open_uverbs(NicDevice& device, const std::string& path);

// The names that the trace gives those of its verbs that travel as write commands.
std::vector<std::string_view> command_names();

}  // namespace hblsim::kernel
