// Between the kernel's structures and those of <infiniband/hbldv.h> that differ in the two ABIs.
// Only the files in this folder may use the latter, as they alone are compiled once for each.
#pragma once

#include <infiniband/hbldv.h>

#include "provider/common/kernel.h"

namespace hblsim::provider {

// The request points into `attr`.
hbl::SetPortExRequest request_for(const hbldv_port_ex_attr& attr);
hbl::ModifyQpRequest request_for(const hbldv_qp_attr& attr);
hbl::CreateFifoRequest request_for(const hbldv_usr_fifo_attr& attr);

void convert(const hbl::QueryPortReply& from, hbldv_query_port_attr& to);

// `ports_mask` is the context's.
hbldv_device_attr describe(const ibv_device& device, std::uint64_t caps, std::uint64_t ports_mask);
std::uint64_t device_caps(const hbl::GetContextReply& grant);

}  // namespace hblsim::provider
