// Device and port attributes.
#pragma once

#include <infiniband/verbs.h>

#include "provider/common/kernel.h"

namespace hblsim::provider {

ibv_device_attr_ex query_device(const Kernel& kernel);
// Fills the caller's structure, which is as long as its header made it.
void give_attributes(const ibv_device_attr_ex& all, const ibv_query_device_ex_input* input,
                     ibv_device_attr_ex* attr, std::size_t bytes);
void query_port(const Kernel& kernel, std::uint8_t port, ibv_port_attr& attr);

}  // namespace hblsim::provider
