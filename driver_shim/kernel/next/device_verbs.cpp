// Opening a context, and the queries.
#include <endian.h>

#include "driver_shim/kernel/base/wiring.h"
#include "driver_shim/kernel/next/qp.h"
#include "driver_shim/kernel/next/verbs.h"

namespace hblsim::kernel::next::verbs {
namespace {

ib_uverbs_query_device_resp device_attributes(const Request& request) {
  const NextDriver& device = request.context().device();
  const Machine& machine = device.machine();
  constexpr std::uint32_t kAtomicWithinCard = 1;
  ib_uverbs_query_device_resp reply{};
  reply.node_guid = reply.sys_image_guid = htobe64(node_guid(device.board()));
  reply.max_mr_size = std::min(machine.facts.host_range.bytes, machine.params.pin_limit_bytes);
  reply.page_size_cap = machine.params.host_page_bytes;
  reply.vendor_id = formats::abi::accel::kPciVendor;
  reply.vendor_part_id = machine.chip.pci_device;
  reply.device_cap_flags = IB_UVERBS_DEVICE_CURR_QP_STATE_MOD | IB_UVERBS_DEVICE_PORT_ACTIVE_EVENT |
                           IB_UVERBS_DEVICE_SYS_IMAGE_GUID | IB_UVERBS_DEVICE_RC_RNR_NAK_GEN;
  if (device.has(abi::capability::kXrc)) reply.device_cap_flags |= IB_UVERBS_DEVICE_XRC;
  if (device.has(abi::capability::kResize)) reply.device_cap_flags |= IB_UVERBS_DEVICE_SRQ_RESIZE;
  if (device.has(abi::capability::kMemoryWindows)) {
    reply.device_cap_flags |= IB_UVERBS_DEVICE_MEM_WINDOW | IB_UVERBS_DEVICE_MEM_WINDOW_TYPE_2B |
                              IB_UVERBS_DEVICE_MEM_MGT_EXTENSIONS;
    reply.max_mw = device.windows.capacity();
  }
  if (device.has(abi::capability::kMulticast)) {
    reply.max_mcast_grp = kMaxGroups;
    reply.max_mcast_qp_attach = kMaxGroupMembers;
    reply.max_total_mcast_qp_attach = kMaxGroups * kMaxGroupMembers;
  }
  reply.max_qp = device.qps.capacity();
  reply.max_qp_wr = reply.max_srq_wr = kMaxWorkRequests;
  reply.max_sge = reply.max_srq_sge = hw::kMaxSges;
  reply.max_sge_rd = device.has(abi::capability::kRdmaRead) ? hw::kMaxSges : 0;
  reply.max_cq = device.cqs.capacity();
  reply.max_cqe = kMaxCompletions;
  reply.max_mr = device.keys.capacity();
  reply.max_pd = device.asids.capacity();
  reply.max_srq = kMaxSrqs;
  reply.max_ah = kMaxAddressHandles;
  reply.max_qp_rd_atom = reply.max_qp_init_rd_atom = hw::kMaxReadsAndAtomics;
  reply.max_res_rd_atom = hw::kMaxReadsAndAtomics * reply.max_qp;
  reply.atomic_cap = device.has(abi::capability::kAtomics) ? kAtomicWithinCard : 0;
  reply.max_pkeys = 1;
  reply.phys_port_cnt = static_cast<std::uint8_t>(machine.ports());
  return reply;
}

}  // namespace

void get_context(const Request& request) {
  if (request.file_context) refuse(EINVAL, "this descriptor has a context already");
  if (request.driver_data<abi::GetContextRequest>().direct != 0) {
    refuse(EOPNOTSUPP, "hbldv_open_device is for Gaudi's own rings; on next, use ibv_open_device");
  }
  auto context = std::make_unique<Context>(request.device);
  request.driver_reply(
      abi::GetContextReply{request.device.capabilities(), context->doorbell_handle()});
  request.attributes.write(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, std::uint32_t{1});
  request.attributes.write(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
                           std::uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
  request.call.out("user={}, capabilities={:#x}", context->user(), request.device.capabilities());
  request.file_context = std::move(context);
}

void alloc_async_event(const Request& request) {
  request.attributes.write_handle(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                                  request.install_async_events());
}

void create_comp_channel(const Request& request) { request.install_completion_channel(); }

void query_device(const Request& request) { request.reply(device_attributes(request)); }

void query_device_ex(const Request& request) {
  request.require_empty_command();
  ib_uverbs_ex_query_device_resp reply{.base = device_attributes(request)};
  reply.device_cap_flags_ex = reply.base.device_cap_flags;
  reply.timestamp_mask = ~std::uint64_t{0};
  reply.hca_core_clock = 1'000'000;  // in kHz: timestamps count nanoseconds
  if (request.device.has(abi::capability::kTagMatching)) {
    constexpr std::uint32_t kOnRc = 1;
    const bool rendezvous = request.device.has(abi::capability::kRdmaRead);
    reply.tm_caps = {rendezvous ? hw::kMaxRendezvousHeaderBytes : 0, kMaxTags, kOnRc,
                     kMaxWorkRequests, hw::kMaxSges};
  }
  reply.response_length = static_cast<std::uint32_t>(
      std::min(sizeof reply, request.attributes.length(UVERBS_ATTR_CORE_OUT)));
  request.reply(reply);
}

void query_port(const Request& request) {
  const auto ib_port = request.attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_PORT_PORT_NUM);
  request.call.in("port={}", ib_port);
  Board& board = request.context().device().board();
  check_range("port_num", ib_port, 1, board.ports());
  const auto port = static_cast<unsigned>(ib_port - 1);
  ib_uverbs_query_port_resp reply = describe_port(board, port);
  note_if_uncabled(request.call, board.machine.topology, {board.site.card, port});
  reply.port_cap_flags = IB_UVERBS_PCF_IP_BASED_GIDS;
  reply.flags = IB_UVERBS_QPF_GRH_REQUIRED;
  reply.max_vl_num = 1;
  request.attributes.write(UVERBS_ATTR_QUERY_PORT_RESP, reply);
  request.call.out("state={}, phys_state={}", reply.state, reply.phys_state);
}

void query_gid(const Request& request) {
  answer_gid_query(request, request.context().device().board());
}

void query_gid_table(const Request& request) {
  answer_gid_table_query(request, request.context().device().board());
}

}  // namespace hblsim::kernel::next::verbs
