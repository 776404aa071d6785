#include "provider/gaudi/objects.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

namespace hblsim::provider {
namespace {

KernelObject allocate_pd(const Kernel& kernel) {
  const ib_uverbs_alloc_pd request{};
  ib_uverbs_alloc_pd_resp core_reply{};
  hbl::AllocPdReply reply{};
  Command::legacy(IB_USER_VERBS_CMD_ALLOC_PD)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, core_reply)
      .out(UVERBS_ATTR_UHW_OUT, reply)
      .run(kernel.fd);
  return {kernel, UVERBS_OBJECT_PD, core_reply.pd_handle};
}

template <class Request, class Reply>
KernelObject create(const Kernel& kernel, std::uint16_t type, const Request& request,
                    Reply& reply) {
  return {kernel, type,
          Command(type, hbl::method::kCreate)
              .in(hbl::attribute::kIn, request)
              .out(hbl::attribute::kOut, reply)
              .create(kernel.fd, hbl::attribute::kNewHandle)};
}

hbl::CreateEncapRequest request_for(const hbldv_encap_attr& attr) {
  return {.tnl_hdr_ptr = attr.tnl_hdr_ptr,
          .tnl_hdr_size = attr.tnl_hdr_size,
          .port_num = attr.port_num,
          .ipv4_addr = attr.ipv4_addr,
          .udp_dst_port = attr.udp_dst_port,
          .ip_proto = attr.udp_dst_port,  // the two share a union
          .encap_type = static_cast<hbl::EncapType>(attr.encap_type)};
}

}  // namespace

Pd::Pd(const Context& owner) : ibv_pd{owner.verbs()}, object_(allocate_pd(owner.kernel())) {
  handle = object_.handle();
}

Fifo::Fifo(Context& owner, const hbl::CreateFifoRequest& request)
    : hbldv_usr_fifo{},
      context_(owner),
      object_(create(owner.kernel(), hbl::object::kUserFifo, request, reply_)),
      consumer_index_(owner.kernel(), reply_.ci_handle),
      registers_(owner.kernel(), reply_.regs_handle) {
  ci_cpu_addr = consumer_index_.data();
  regs_cpu_addr = registers_.data();
  regs_offset = reply_.regs_offset;
  usr_fifo_num = reply_.usr_fifo_num;
  size = reply_.size;
  bp_thresh = reply_.bp_thresh;
}

Encap::Encap(Context& owner, const hbldv_encap_attr& attr)
    : hbldv_encap{},
      context_(owner),
      object_(create(owner.kernel(), hbl::object::kEncap, request_for(attr), reply_)) {
  encap_num = reply_.encap_num;
}

}  // namespace hblsim::provider
