// The command descriptor of a `next` card.
#pragma once

#include "driver_shim/kernel/next/device.h"

namespace hblsim::kernel::next {

std::shared_ptr<File> open_uverbs(Device& device, const std::string& path);

// The names that the trace gives those of its verbs that travel as write commands.
std::vector<std::string_view> command_names();

}  // namespace hblsim::kernel::next
