// Device and port attributes.
#pragma once

#include "provider/context.h"

namespace hblsim::provider {

ibv_device_attr_ex query_device(const Kernel& kernel);
// Fills the caller's structure, which is as long as its header made it.
void give_attributes(const ibv_device_attr_ex& all, const ibv_query_device_ex_input* input,
                     ibv_device_attr_ex* attr, std::size_t bytes);
void query_port(const Kernel& kernel, std::uint8_t port, ibv_port_attr& attr);
void query_port(const Context& context, std::uint32_t port, hbldv_query_port_attr& attr);
void set_up_port(const Context& context, const hbldv_port_ex_attr& attr);

}  // namespace hblsim::provider
