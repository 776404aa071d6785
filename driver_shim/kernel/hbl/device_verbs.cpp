// Opening a context, and the queries.
#include "driver_shim/kernel/hbl/qp.h"
#include "driver_shim/kernel/hbl/verbs.h"

namespace hblsim::kernel::verbs {
namespace {

namespace hbl = formats::abi::hbl;
using formats::regs::kPorts;

constexpr std::uint32_t kCompletionVectors = 1;

// Runs `finish` with the new context in place, and closes it again if that is refused.
void open_context(const Request& request, const std::function<void()>& finish) {
  if (request.file_context != nullptr) refuse(EINVAL, "this descriptor has a context already");
  const auto given = request.driver_data<hbl::GetContextRequest>();
  request.call.in("ports_mask={:#x}, core_fd={}, use_dvs={}", given.ports_mask, given.core_fd,
                  given.use_dvs);
  request.file_context = &request.device.open_context(request.call, given);
  Cleanup undo([&] {
    request.file_context = nullptr;
    request.device.close_context([] {});
  });
  const hbl::GetContextReply reply{
      request.context().ports_mask(),
      hbl::context_cap::kMappableRegisters | hbl::context_cap::kCongestionControl |
          (request.device.machine().facts.has_collective_qps() ? hbl::context_cap::kCollectiveQps
                                                               : 0)};
  request.driver_reply(reply);
  finish();
  undo.cancel();
  request.call.out("ports_mask={:#x}, cap_mask={:#x}", reply.ports_mask, reply.cap_mask);
}

ib_uverbs_query_device_resp device_attributes(const Request& request) {
  const Machine& machine = request.context().machine();
  request.require_no_driver_data();
  ib_uverbs_query_device_resp reply{};
  reply.fw_ver = kFirmwareNumber;
  reply.max_mr_size = machine.facts.driver_hbm_bytes;
  reply.page_size_cap = machine.params.host_page_bytes;
  reply.vendor_id = formats::abi::accel::kPciVendor;
  reply.vendor_part_id = machine.chip.pci_device;
  reply.hw_ver = machine.facts.pci_subsystem;
  reply.max_qp = machine.facts.qp_numbers.even_port.count + 1;
  reply.max_qp_wr = kMaxWqEntries;
  reply.device_cap_flags = IB_UVERBS_DEVICE_RAW_MULTI | IB_UVERBS_DEVICE_CHANGE_PHY_PORT |
                           IB_UVERBS_DEVICE_CURR_QP_STATE_MOD | IB_UVERBS_DEVICE_SHUTDOWN_PORT |
                           IB_UVERBS_DEVICE_PORT_ACTIVE_EVENT | IB_UVERBS_DEVICE_RC_RNR_NAK_GEN |
                           IB_UVERBS_DEVICE_N_NOTIFY_CQ;
  reply.max_sge = 2;
  reply.max_cqe = kMaxCqEntries;
  reply.max_cq = reply.max_mr = reply.max_pd = reply.max_pkeys = 1;
  reply.max_raw_ipv6_qp = reply.max_raw_ethy_qp = 1;
  reply.phys_port_cnt = kPorts;
  return reply;
}

ib_uverbs_query_port_resp port_attributes(const Request& request, std::uint64_t ib_port) {
  request.call.in("port={}", ib_port);
  Context& context = request.context();
  const unsigned port = check_port("port_num", ib_port);
  Board& board = request.device.board();
  context.ports_queried |= std::uint64_t{1} << ib_port;

  const ib_uverbs_query_port_resp reply = describe_port(board, port);
  request.call.out("state={}, phys_state={}, active_mtu={}", reply.state, reply.phys_state,
                   reply.active_mtu);
  return reply;
}

}  // namespace

void get_context(const Request& request) {
  open_context(request, [&] {
    request.attributes.write(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, kCompletionVectors);
    request.attributes.write(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
                             std::uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
  });
}

void write_get_context(const Request& request) {
  open_context(request, [&] {
    request.reply(std::array<std::uint32_t, 2>{});  // so that a bad pointer costs no descriptor
    const auto fd = static_cast<std::uint32_t>(request.install_async_events());
    request.reply(std::array{fd, kCompletionVectors});
  });
}

void alloc_async_event(const Request& request) {
  request.attributes.write_handle(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                                  request.install_async_events());
}

void write_query_device(const Request& request) { request.reply(device_attributes(request)); }

void write_query_device_ex(const Request& request) {
  request.require_empty_command();
  ib_uverbs_ex_query_device_resp reply{.base = device_attributes(request)};
  reply.device_cap_flags_ex = reply.base.device_cap_flags;
  reply.response_length = static_cast<std::uint32_t>(
      std::min(sizeof reply, request.attributes.length(UVERBS_ATTR_CORE_OUT)));
  request.reply(reply);
}

void query_port(const Request& request) {
  const auto port = request.attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_PORT_PORT_NUM);
  request.attributes.write(UVERBS_ATTR_QUERY_PORT_RESP, port_attributes(request, port));
}

void write_query_port(const Request& request) {
  request.reply(port_attributes(request, request.command<ib_uverbs_query_port>().port_num));
}

void query_gid(const Request& request) {
  answer_gid_query(request, request.context().device().board());
}

void query_gid_table(const Request& request) {
  answer_gid_table_query(request, request.context().device().board());
}

}  // namespace hblsim::kernel::verbs
