// The verbs that the hbl driver serves. Each decodes its request, checks what the RDMA core
// checks, and calls the driver. file.cpp lists them.
#pragma once

#include "driver_shim/kernel/hbl/driver.h"
#include "driver_shim/kernel/uverbs/request.h"

namespace hblsim::kernel {

using Request = RequestTo<GaudiDriver, Context*>;

// A "write_" verb is the older form of the one with the same name, for INVOKE_WRITE.
namespace verbs {

void get_context(const Request& request);
void write_get_context(const Request& request);
void alloc_async_event(const Request& request);
void write_query_device(const Request& request);
void write_query_device_ex(const Request& request);
void query_port(const Request& request);
void write_query_port(const Request& request);
void query_gid(const Request& request);
void query_gid_table(const Request& request);

void write_alloc_pd(const Request& request);
void dealloc_pd(const Request& request);
void write_dealloc_pd(const Request& request);
void write_create_comp_channel(const Request& request);
void create_cq(const Request& request);
void write_create_cq(const Request& request);
void destroy_cq(const Request& request);
void write_destroy_cq(const Request& request);

void create_qp(const Request& request);
void write_create_qp(const Request& request);
void write_modify_qp(const Request& request);
void write_modify_qp_ex(const Request& request);
void write_query_qp(const Request& request);
void destroy_qp(const Request& request);
void write_destroy_qp(const Request& request);

void set_port_ex(const Request& request);
void query_port_ex(const Request& request);
void reserve_coll_qps(const Request& request);
void create_usr_fifo(const Request& request);
void destroy_usr_fifo(const Request& request);
void create_encap(const Request& request);
void destroy_encap(const Request& request);

}  // namespace verbs
}  // namespace hblsim::kernel
