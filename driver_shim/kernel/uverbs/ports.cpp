// What the RDMA core says about a port and its GIDs.
#include <rdma/ib_user_ioctl_verbs.h>

#include <bit>

#include "driver_shim/kernel/base/gids.h"
#include "driver_shim/kernel/uverbs/request.h"

namespace hblsim::kernel {
namespace {

std::optional<ib_uverbs_gid_entry> gid_entry(const Board& board, unsigned port, unsigned index) {
  const auto found = gid_at(board, port, index);
  if (!found) return std::nullopt;
  ib_uverbs_gid_entry entry{
      .gid_index = index,
      .port_num = port + 1,
      .gid_type = found->type,
      .netdev_ifindex = board.site.external(port) ? interface_index({board.site.card, port}) : 0};
  std::memcpy(entry.gid, found->gid.data(), sizeof entry.gid);
  return entry;
}

void require_no_flags(const CoreRequest& request, std::uint16_t attribute) {
  if (const auto flags = request.attributes.read<std::uint64_t>(attribute); flags != 0) {
    refuse(EINVAL, "flags {:#x} must be 0", flags);
  }
}

}  // namespace

ib_uverbs_query_port_resp describe_port(Board& board, unsigned port) {
  constexpr std::uint8_t kDown = 1, kActive = 4, kDisabled = 3, kLinkUp = 5;
  constexpr std::uint8_t kTwoLanes = 16, kEthernet = 2;
  ib_uverbs_query_port_resp reply{};
  reply.state = board.is_active(port) ? kActive : kDown;
  reply.phys_state = board.link_is_up(port) ? kLinkUp : kDisabled;
  reply.max_mtu = kMtu4096;
  reply.active_mtu = static_cast<std::uint8_t>(board.active_mtu(port));
  reply.max_msg_sz = 1 << 30;
  reply.active_speed = board.machine.facts.link_speed;
  reply.active_width = kTwoLanes;
  reply.link_layer = kEthernet;
  reply.gid_tbl_len = gid_table_length(board, port);
  reply.pkey_tbl_len = 1;
  return reply;
}

void answer_gid_query(const CoreRequest& request, const Board& board) {
  const auto ib_port = request.attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT);
  const auto index = request.attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  request.call.in("port={}, index={}", ib_port, index);
  require_no_flags(request, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS);
  const unsigned port = check_port("port_num", ib_port, board.ports());
  if (index >= gid_table_length(board, port)) {
    refuse(EINVAL, "gid_index {} is outside the GID table of {} (0..{})", index,
           board.port_name(port), gid_table_length(board, port) - 1);
  }
  const auto entry = gid_entry(board, port, static_cast<unsigned>(index));
  if (!entry) answer_with(ENODATA);
  request.attributes.write(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, *entry);
  request.call.out("gid={}, type={}", to_string(std::bit_cast<Gid>(entry->gid)), entry->gid_type);
}

void answer_gid_table_query(const CoreRequest& request, const Board& board) {
  const Attributes& attributes = request.attributes;
  const auto entry_bytes = attributes.read<std::uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
  const std::size_t room = attributes.length(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  request.call.in("entry_size={}, bytes={}", entry_bytes, room);
  require_no_flags(request, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS);
  if (entry_bytes == 0 || room == 0 || room % entry_bytes != 0) {
    refuse(EINVAL, "the table's {} bytes must be a multiple of entry_size {}, and neither 0", room,
           entry_bytes);
  }

  std::vector<std::uint8_t> table;
  for (unsigned port = 0; port < board.ports(); ++port) {
    for (unsigned index = 0; const auto entry = gid_entry(board, port, index); ++index) {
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

}  // namespace hblsim::kernel
