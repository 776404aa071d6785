#include "provider/next/objects.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <algorithm>

namespace hblsim::provider::next {

Pd::Pd(const Context& owner) {
  ib_uverbs_alloc_pd_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_ALLOC_PD)
      .in(UVERBS_ATTR_CORE_IN, ib_uverbs_alloc_pd{})
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(owner.kernel().fd);
  context = owner.verbs();
  handle = adopt(owner, UVERBS_OBJECT_PD, reply.pd_handle);
}

Mr::Mr(const Context& owner, const ibv_pd& pd, void* address, std::size_t bytes, std::uint64_t iova,
       int flags) {
  const ib_uverbs_reg_mr request{.start = reinterpret_cast<std::uintptr_t>(address),
                                 .length = bytes,
                                 .hca_va = iova,
                                 .pd_handle = pd.handle,
                                 .access_flags = static_cast<std::uint32_t>(flags)};
  ib_uverbs_reg_mr_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_REG_MR)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(owner.kernel().fd);
  mr.handle = adopt(owner, UVERBS_OBJECT_MR, reply.mr_handle);
  mr.lkey = reply.lkey;
  mr.rkey = reply.rkey;
  access = flags;
}

void Mr::change(const Context& owner, int what, const ibv_pd* pd, void* address, std::size_t bytes,
                int flags) {
  const ib_uverbs_rereg_mr request{
      .mr_handle = mr.handle,
      .flags = static_cast<std::uint32_t>(what),
      .start = reinterpret_cast<std::uintptr_t>(address),
      .length = bytes,
      .hca_va = reinterpret_cast<std::uintptr_t>(address),
      .pd_handle = (what & IBV_REREG_MR_CHANGE_PD) != 0 ? required(pd, "pd").handle : 0,
      .access_flags = static_cast<std::uint32_t>(flags)};
  ib_uverbs_rereg_mr_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_REREG_MR)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(owner.kernel().fd);
  mr.lkey = reply.lkey;
  mr.rkey = reply.rkey;
  if ((what & IBV_REREG_MR_CHANGE_ACCESS) != 0) access = flags;
}

Mw::Mw(const Context& owner, ibv_pd& domain, ibv_mw_type its_type) {
  const ib_uverbs_alloc_mw request{.pd_handle = domain.handle,
                                   .mw_type = static_cast<std::uint8_t>(its_type)};
  ib_uverbs_alloc_mw_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_ALLOC_MW)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(owner.kernel().fd);
  static_cast<ibv_mw&>(*this) = {owner.verbs(), &domain, reply.rkey,
                                 adopt(owner, UVERBS_OBJECT_MW, reply.mw_handle), its_type};
}

Ah::Ah(const Context& owner, const ibv_pd& domain, const ibv_ah_attr& attr) {
  ib_uverbs_create_ah request{.pd_handle = domain.handle};
  std::ranges::copy(attr.grh.dgid.raw, request.attr.grh.dgid);
  request.attr.grh.sgid_index = attr.grh.sgid_index;
  request.attr.grh.hop_limit = attr.grh.hop_limit;
  request.attr.grh.traffic_class = attr.grh.traffic_class;
  request.attr.is_global = attr.is_global;
  request.attr.port_num = attr.port_num;
  ib_uverbs_create_ah_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_CREATE_AH)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .out(UVERBS_ATTR_UHW_OUT, address)
      .run(owner.kernel().fd);
  handle = adopt(owner, UVERBS_OBJECT_AH, reply.ah_handle);
}

Xrcd::Xrcd(const Context& owner, const ibv_xrcd_init_attr& attr) {
  if (attr.comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
    throw Error{attr.comp_mask >= IBV_XRCD_INIT_ATTR_RESERVED ? EOPNOTSUPP : EINVAL,
                "comp_mask must be IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS"};
  }
  const ib_uverbs_open_xrcd request{.fd = static_cast<std::uint32_t>(attr.fd),
                                    .oflags = static_cast<std::uint32_t>(attr.oflags)};
  ib_uverbs_open_xrcd_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_OPEN_XRCD)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(owner.kernel().fd);
  context = owner.verbs();
  adopt(owner, UVERBS_OBJECT_XRCD, reply.xrcd_handle);
}

}  // namespace hblsim::provider::next
