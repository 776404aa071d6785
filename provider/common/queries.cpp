#include "provider/common/queries.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "provider/common/error.h"

namespace hblsim::provider {
namespace {

void convert(const ib_uverbs_query_device_resp& from, ibv_device_attr& to) {
  const auto part = [&](int shift) { return static_cast<std::uint16_t>(from.fw_ver >> shift); };
  std::snprintf(to.fw_ver, sizeof to.fw_ver, "%u.%u.%u", part(32), part(16), part(0));
  to.node_guid = from.node_guid;
  to.sys_image_guid = from.sys_image_guid;
  to.max_mr_size = from.max_mr_size;
  to.page_size_cap = from.page_size_cap;
  to.vendor_id = from.vendor_id;
  to.vendor_part_id = from.vendor_part_id;
  to.hw_ver = from.hw_ver;
  to.device_cap_flags = from.device_cap_flags;
  to.max_pkeys = from.max_pkeys;
  to.local_ca_ack_delay = from.local_ca_ack_delay;
  to.phys_port_cnt = from.phys_port_cnt;
  to.atomic_cap = static_cast<ibv_atomic_cap>(from.atomic_cap);
  to.max_qp = static_cast<int>(from.max_qp);
  to.max_qp_wr = static_cast<int>(from.max_qp_wr);
  to.max_sge = static_cast<int>(from.max_sge);
  to.max_sge_rd = static_cast<int>(from.max_sge_rd);
  to.max_cq = static_cast<int>(from.max_cq);
  to.max_cqe = static_cast<int>(from.max_cqe);
  to.max_mr = static_cast<int>(from.max_mr);
  to.max_pd = static_cast<int>(from.max_pd);
  to.max_qp_rd_atom = static_cast<int>(from.max_qp_rd_atom);
  to.max_res_rd_atom = static_cast<int>(from.max_res_rd_atom);
  to.max_qp_init_rd_atom = static_cast<int>(from.max_qp_init_rd_atom);
  to.max_mw = static_cast<int>(from.max_mw);
  to.max_raw_ipv6_qp = static_cast<int>(from.max_raw_ipv6_qp);
  to.max_raw_ethy_qp = static_cast<int>(from.max_raw_ethy_qp);
  to.max_mcast_grp = static_cast<int>(from.max_mcast_grp);
  to.max_mcast_qp_attach = static_cast<int>(from.max_mcast_qp_attach);
  to.max_total_mcast_qp_attach = static_cast<int>(from.max_total_mcast_qp_attach);
  to.max_ah = static_cast<int>(from.max_ah);
  to.max_srq = static_cast<int>(from.max_srq);
  to.max_srq_wr = static_cast<int>(from.max_srq_wr);
  to.max_srq_sge = static_cast<int>(from.max_srq_sge);
}

void convert(const ib_uverbs_query_port_resp& from, ibv_port_attr& to) {
  to.state = static_cast<ibv_port_state>(from.state);
  to.max_mtu = static_cast<ibv_mtu>(from.max_mtu);
  to.active_mtu = static_cast<ibv_mtu>(from.active_mtu);
  to.gid_tbl_len = static_cast<int>(from.gid_tbl_len);
  to.port_cap_flags = from.port_cap_flags;
  to.max_msg_sz = from.max_msg_sz;
  to.bad_pkey_cntr = from.bad_pkey_cntr;
  to.qkey_viol_cntr = from.qkey_viol_cntr;
  to.pkey_tbl_len = from.pkey_tbl_len;
  to.lid = from.lid;
  to.sm_lid = from.sm_lid;
  to.lmc = from.lmc;
  to.max_vl_num = from.max_vl_num;
  to.sm_sl = from.sm_sl;
  to.subnet_timeout = from.subnet_timeout;
  to.init_type_reply = from.init_type_reply;
  to.active_width = from.active_width;
  to.active_speed = from.active_speed;
  to.phys_state = from.phys_state;
  to.link_layer = from.link_layer;
  to.flags = from.flags;
}

}  // namespace

ibv_device_attr_ex query_device(const Kernel& kernel) {
  const ib_uverbs_ex_query_device request{};
  ib_uverbs_ex_query_device_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(kernel.fd);
  ibv_device_attr_ex attr{};
  convert(reply.base, attr.orig_attr);
  attr.device_cap_flags_ex = reply.device_cap_flags_ex;
  attr.phys_port_cnt_ex = reply.base.phys_port_cnt;
  attr.completion_timestamp_mask = reply.timestamp_mask;
  attr.hca_core_clock = reply.hca_core_clock;
  const ib_uverbs_tm_caps& tags = reply.tm_caps;
  attr.tm_caps = {tags.max_rndv_hdr_size, tags.max_num_tags, tags.flags, tags.max_ops,
                  tags.max_sge};
  return attr;
}

void give_attributes(const ibv_device_attr_ex& all, const ibv_query_device_ex_input* input,
                     ibv_device_attr_ex* attr, std::size_t bytes) {
  if (input != nullptr && input->comp_mask != 0) throw Error{EINVAL, "comp_mask must be 0"};
  if (bytes < sizeof attr->orig_attr) throw Error{EINVAL, "the attribute buffer is too small"};
  std::memset(attr, 0, bytes);
  std::memcpy(attr, &all, std::min(bytes, sizeof all));
}

void query_port(const Kernel& kernel, std::uint8_t port, ibv_port_attr& attr) {
  ib_uverbs_query_port_resp_ex reply{};
  Command(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT)
      .constant(UVERBS_ATTR_QUERY_PORT_PORT_NUM, port)
      .out(UVERBS_ATTR_QUERY_PORT_RESP, reply)
      .run(kernel.fd);
  convert(reply.legacy_resp, attr);
  attr.port_cap_flags2 = reply.port_cap_flags2;
}

}  // namespace hblsim::provider
