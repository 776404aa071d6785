// The verbs that `next` serves. file.cpp lists them.
#pragma once

#include "driver_shim/kernel/next/driver.h"
#include "driver_shim/kernel/uverbs/request.h"

namespace hblsim::kernel::next {

struct Request : RequestTo<NextDriver, std::unique_ptr<Context>> {
  // Gives the object to the context once `reply` has told the program its handle.
  void add(std::unique_ptr<Object> object, const std::function<void(std::uint32_t)>& reply) const {
    reply(context().objects().next_handle());
    context().objects().add(call, std::move(object));
  }
};

namespace verbs {

void get_context(const Request& request);
void alloc_async_event(const Request& request);
void query_device(const Request& request);
void query_device_ex(const Request& request);
void query_port(const Request& request);
void query_gid(const Request& request);
void query_gid_table(const Request& request);

void alloc_pd(const Request& request);
void dealloc_pd(const Request& request);
void reg_mr(const Request& request);
void dereg_mr(const Request& request);
void rereg_mr(const Request& request);
void alloc_mw(const Request& request);
void dealloc_mw(const Request& request);
void create_ah(const Request& request);
void destroy_ah(const Request& request);
void open_xrcd(const Request& request);
void close_xrcd(const Request& request);
void create_comp_channel(const Request& request);
void create_cq(const Request& request);
void resize_cq(const Request& request);
void destroy_cq(const Request& request);

void create_srq(const Request& request);
void modify_srq(const Request& request);
void query_srq(const Request& request);
void destroy_srq(const Request& request);
void create_qp(const Request& request);
void open_qp(const Request& request);
void modify_qp(const Request& request);
void query_qp(const Request& request);
void attach_mcast(const Request& request);
void detach_mcast(const Request& request);
void destroy_qp(const Request& request);

}  // namespace verbs
}  // namespace hblsim::kernel::next
