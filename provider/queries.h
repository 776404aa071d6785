// Device and port attributes.
#pragma once

#include "provider/context.h"

namespace hblsim::provider {

ibv_device_attr_ex query_device(const Context& context);
void query_port(const Context& context, std::uint8_t port, ibv_port_attr& attr);
void query_port(const Context& context, std::uint32_t port, hbldv_query_port_attr& attr);
void set_up_port(const Context& context, const hbldv_port_ex_attr& attr);

}  // namespace hblsim::provider
