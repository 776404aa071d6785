// Opening a context, and the queries.
#include <bit>

#include "driver_shim/kernel/base/gids.h"
#include "driver_shim/kernel/hbl/qp.h"
#include "driver_shim/kernel/uverbs/verbs.h"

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
      hbl::context_cap::kMappableRegisters | hbl::context_cap::kCongestionControl};
  request.driver_reply(reply);
  finish();
  undo.cancel();
  request.call.out("ports_mask={:#x}, cap_mask={:#x}", reply.ports_mask, reply.cap_mask);
}

int install_async_events(const Request& request) {
  Context& context = request.context();
  auto file = std::make_shared<EventFile>(context.machine(), request.device.name(),
                                          EventFile::Kind::kAsync);
  const int fd = request.call.install(file);
  if (!context.async_events) context.async_events = file;
  request.call.out("fd={}", fd);
  return fd;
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
  reply.max_qp = machine.facts.qps;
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

  constexpr std::uint8_t kDown = 1, kActive = 4, kDisabled = 3, kLinkUp = 5;
  constexpr std::uint8_t kMtu4096 = 5, kTwoLanes = 16, kEthernet = 2;
  ib_uverbs_query_port_resp reply{};
  reply.state = board.is_open(port) ? kActive : kDown;
  reply.phys_state = board.link_is_up(port) ? kLinkUp : kDisabled;
  reply.max_mtu = kMtu4096;
  reply.active_mtu = static_cast<std::uint8_t>(active_mtu(board, port));
  reply.max_msg_sz = 1 << 30;
  reply.active_speed = board.machine.facts.link_speed;
  reply.active_width = kTwoLanes;
  reply.link_layer = kEthernet;
  reply.gid_tbl_len = gid_table_length(board.site, port);
  reply.pkey_tbl_len = 1;
  request.call.out("state={}, phys_state={}, active_mtu={}", reply.state, reply.phys_state,
                   reply.active_mtu);
  return reply;
}

std::optional<ib_uverbs_gid_entry> gid_entry(const Site& site, unsigned port, unsigned index) {
  const auto found = gid_at(site, port, index);
  if (!found) return std::nullopt;
  ib_uverbs_gid_entry entry{.gid_index = index,
                            .port_num = port + 1,
                            .gid_type = found->type,
                            .netdev_ifindex = site.external(port) ? kNetdevIndex : 0};
  std::memcpy(entry.gid, found->gid.data(), sizeof entry.gid);
  return entry;
}

void require_no_flags(const Request& request, std::uint16_t attribute) {
  if (const auto flags = request.attributes.read<std::uint64_t>(attribute); flags != 0) {
    refuse(EINVAL, "flags {:#x} must be 0", flags);
  }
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
    const auto fd = static_cast<std::uint32_t>(install_async_events(request));
    request.reply(std::array{fd, kCompletionVectors});
  });
}

void alloc_async_event(const Request& request) {
  request.attributes.write_handle(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                                  install_async_events(request));
}

void write_query_device(const Request& request) { request.reply(device_attributes(request)); }

void write_query_device_ex(const Request& request) {
  const auto given = request.command<ib_uverbs_ex_query_device>();
  if (given.comp_mask != 0 || given.reserved != 0) {
    refuse(EINVAL, "comp_mask and reserved must be 0");
  }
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
  const auto ib_port = request.attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT);
  const auto index = request.attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  request.call.in("port={}, index={}", ib_port, index);
  require_no_flags(request, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS);
  const Site& site = request.context().device().board().site;
  const unsigned port = check_port("port_num", ib_port);
  if (index >= gid_table_length(site, port)) {
    refuse(EINVAL, "gid_index {} is outside port {}'s GID table (0..{})", index, ib_port,
           gid_table_length(site, port) - 1);
  }
  const auto entry = gid_entry(site, port, static_cast<unsigned>(index));
  if (!entry) answer_with(ENODATA);
  request.attributes.write(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, *entry);
  request.call.out("gid={}, type={}", to_string(std::bit_cast<Gid>(entry->gid)), entry->gid_type);
}

void query_gid_table(const Request& request) {
  const Attributes& attributes = request.attributes;
  const auto entry_bytes = attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
  const std::size_t room = attributes.length(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  request.call.in("entry_size={}, bytes={}", entry_bytes, room);
  require_no_flags(request, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS);
  if (entry_bytes == 0 || room == 0 || room % entry_bytes != 0) {
    refuse(EINVAL, "the table's {} bytes must be a multiple of entry_size {}, and neither 0", room,
           entry_bytes);
  }

  const Site& site = request.context().device().board().site;
  std::vector<std::uint8_t> table;
  for (unsigned port = 0; port < kPorts; ++port) {
    for (unsigned index = 0; const auto entry = gid_entry(site, port, index); ++index) {
      const std::size_t at = table.size();
      table.resize(at + entry_bytes);
      std::memcpy(&table[at], &*entry, std::min<std::size_t>(sizeof *entry, entry_bytes));
    }
  }
  const std::uint64_t count = table.size() / entry_bytes;
  if (table.size() > room) {
    refuse(EINVAL, "the table holds {} entries, but the device has {}", room / entry_bytes, count);
  }
  attributes.write_bytes(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, table);
  attributes.write(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, count);
  request.call.out("entries={}", count);
}

}  // namespace hblsim::kernel::verbs
