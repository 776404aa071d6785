// The direct verbs' attributes of a port.
#pragma once

#include "provider/gaudi/context.h"

namespace hblsim::provider {

void query_port(const Context& context, std::uint32_t port, hbldv_query_port_attr& attr);
void set_up_port(const Context& context, const hbldv_port_ex_attr& attr);

}  // namespace hblsim::provider
