#include "driver_shim/kernel/uverbs/netlink.h"

#include <rdma/ib_user_ioctl_verbs.h>

#include "driver_shim/file_tree/netlink.h"
#include "driver_shim/kernel/base/gids.h"
#include "driver_shim/kernel/uverbs/request.h"

namespace hblsim::kernel {
namespace {

// A kind of resource, in the order of Linux's summary.
struct Kind {
  const char* name;
  rdma_nldev_command command;
  rdma_nldev_attr table;
  rdma_nldev_attr entry;
  rdma_nldev_attr number;
};

#define KIND(name, kind, number)                                         \
  Kind {                                                                 \
    name, RDMA_NLDEV_CMD_RES_##kind##_GET, RDMA_NLDEV_ATTR_RES_##kind,   \
        RDMA_NLDEV_ATTR_RES_##kind##_ENTRY, RDMA_NLDEV_ATTR_RES_##number \
  }
constexpr std::array kKinds{KIND("pd", PD, PDN),   KIND("cq", CQ, CQN),
                            KIND("qp", QP, LQPN),  KIND("cm_id", CM_ID, CM_IDN),
                            KIND("mr", MR, MRN),   KIND("ctx", CTX, CTXN),
                            KIND("srq", SRQ, SRQN)};
#undef KIND

std::size_t bytes_of(rdma_nldev_attr field) {
  switch (field) {
    case RDMA_NLDEV_ATTR_RES_TYPE:
    case RDMA_NLDEV_ATTR_RES_STATE:
    case RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE:
      return 1;
    case RDMA_NLDEV_ATTR_RES_USECNT:
    case RDMA_NLDEV_ATTR_RES_MRLEN:
    case RDMA_NLDEV_ATTR_RES_IOVA:
      return 8;
    default:
      return 4;
  }
}

class Answer {
 public:
  Answer(const Machine& machine, const FileTree& tree, const ResourcesOf& resources,
         const netlink::Message& request, netlink::Reply& reply)
      : machine_(machine), tree_(tree), resources_(resources), request_(request), reply_(reply) {}

  void write() {
    if (RDMA_NL_GET_CLIENT(request_.header.nlmsg_type) != RDMA_NL_NLDEV) answer_with(EINVAL);
    const unsigned command = RDMA_NL_GET_OP(request_.header.nlmsg_type);
    switch (command) {
      case RDMA_NLDEV_CMD_GET:
        return each_device(&Answer::describe_device);
      case RDMA_NLDEV_CMD_RES_GET:
        return each_device(&Answer::summarise);
      case RDMA_NLDEV_CMD_PORT_GET:
        return each_port(named_device());
      case RDMA_NLDEV_CMD_GET_CHARDEV:
        return describe_node();
      case RDMA_NLDEV_CMD_SYS_GET:
        return message([&] {
          reply_.attribute<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1);  // shared
          reply_.attribute<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, 1);
        });
      case RDMA_NLDEV_CMD_SET:
      case RDMA_NLDEV_CMD_NEWLINK:
      case RDMA_NLDEV_CMD_DELLINK:
      case RDMA_NLDEV_CMD_SYS_SET:
        answer_with(EPERM);
      default:
        const auto* const kind = std::ranges::find(kKinds, command, &Kind::command);
        if (kind == kKinds.end()) answer_with(EOPNOTSUPP);
        return list(named_device(), *kind);
    }
  }

 private:
  template <class Fill>
  void message(Fill fill) {
    reply_.message(request_.header.nlmsg_type, fill);
  }

  // A device's index is its card's number.
  const RdmaDriver& named_device() const {
    const auto index = request_.number(RDMA_NLDEV_ATTR_DEV_INDEX);
    if (!index || *index >= machine_.drivers.size()) answer_with(EINVAL);
    return *machine_.drivers[*index];
  }

  std::optional<std::uint32_t> named_port(const RdmaDriver& device) const {
    const auto port = request_.number(RDMA_NLDEV_ATTR_PORT_INDEX);
    if (port && (*port < 1 || *port > device.board().ports())) answer_with(EINVAL);
    return port;
  }

  void name(const RdmaDriver& device) {
    reply_.attribute(RDMA_NLDEV_ATTR_DEV_INDEX, device.board().site.card);
    reply_.string(RDMA_NLDEV_ATTR_DEV_NAME, device.name().c_str());
  }

  void each_device(void (Answer::*describe)(const RdmaDriver&)) {
    const auto one = [&](const RdmaDriver* device) {
      message([&] {
        name(*device);
        (this->*describe)(*device);
      });
    };
    if (!request_.is_dump()) return one(&named_device());
    std::ranges::for_each(machine_.drivers, one);
  }

  void describe_device(const RdmaDriver& device) {
    constexpr std::uint8_t kChannelAdapter = 1, kUnspecified = 7;
    const bool standard = machine_.facts.channel_adapter;
    reply_.attribute(RDMA_NLDEV_ATTR_PORT_INDEX, device.board().ports());
    reply_.string(RDMA_NLDEV_ATTR_FW_VERSION, std::string(kFirmwareVersion).c_str());
    reply_.attribute(RDMA_NLDEV_ATTR_NODE_GUID, node_guid(device.board()));
    reply_.attribute(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, node_guid(device.board()));
    reply_.attribute(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, standard ? kChannelAdapter : kUnspecified);
    if (standard) reply_.string(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
  }

  void each_port(const RdmaDriver& device) {
    const auto only = request_.is_dump() ? std::nullopt : named_port(device);
    if (!only && !request_.is_dump()) answer_with(EINVAL);
    Board& board = device.board();
    for (unsigned port = 0; port < board.ports(); ++port) {
      if (only && *only != port + 1) continue;
      const ib_uverbs_query_port_resp attributes = describe_port(board, port);
      message([&] {
        name(device);
        reply_.attribute(RDMA_NLDEV_ATTR_PORT_INDEX, port + 1);
        reply_.attribute(RDMA_NLDEV_ATTR_PORT_STATE, attributes.state);
        reply_.attribute(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, attributes.phys_state);
        if (!board.site.external(port)) return;
        const PortId id{board.site.card, port};
        reply_.attribute(RDMA_NLDEV_ATTR_NDEV_INDEX, interface_index(id));
        reply_.string(RDMA_NLDEV_ATTR_NDEV_NAME, interface_name(id.card, id.port).c_str());
      });
    }
  }

  // Libraries look in sysfs for any other kind of node.
  void describe_node() {
    const auto type = request_.attribute(RDMA_NLDEV_ATTR_CHARDEV_TYPE);
    if (!type) answer_with(EINVAL);
    if (netlink::text(*type) != "uverbs") answer_with(ENOENT);
    const std::string path = NodePaths(named_device().board().site.card).uverbs;
    message([&] {
      reply_.attribute<std::uint64_t>(RDMA_NLDEV_ATTR_CHARDEV, tree_.find(path)->device());
      reply_.attribute<std::uint64_t>(RDMA_NLDEV_ATTR_CHARDEV_ABI, machine_.facts.abi_version);
      reply_.attribute<std::uint32_t>(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_UNKNOWN);
      reply_.string(RDMA_NLDEV_ATTR_CHARDEV_NAME, &path[path.rfind('/') + 1]);
    });
  }

  void summarise(const RdmaDriver& device) {
    const std::vector<NetlinkResource> all = resources_(device);
    reply_.nest(RDMA_NLDEV_ATTR_RES_SUMMARY, [&] {
      for (const Kind& kind : kKinds) {
        reply_.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, [&] {
          reply_.string(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind.name);
          reply_.attribute<std::uint64_t>(
              RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR,
              std::ranges::count(all, kind.table, &NetlinkResource::table));
        });
      }
    });
  }

  // A dump has a message for each; a request for one by its number gets its fields bare.
  void list(const RdmaDriver& device, const Kind& kind) {
    const auto port = named_port(device);
    const auto number = request_.number(kind.number);
    if (!number && !request_.is_dump()) answer_with(EINVAL);
    for (const NetlinkResource& resource : resources_(device)) {
      if (resource.table != kind.table) continue;
      const auto own_port = resource.fields.find(RDMA_NLDEV_ATTR_PORT_INDEX);
      const bool by_port =
          kind.table == RDMA_NLDEV_ATTR_RES_QP || kind.table == RDMA_NLDEV_ATTR_RES_CM_ID;
      if (port && by_port && (own_port == resource.fields.end() || own_port->second != *port)) {
        continue;
      }
      if (!request_.is_dump() && resource.fields.at(kind.number) != number) continue;
      const auto fields = [&] {
        for (const auto& [field, value] : resource.fields)
          reply_.attribute(field, &value, bytes_of(field));
        for (const auto& [field, address] : resource.addresses) reply_.attribute(field, address);
      };
      message([&] {
        name(device);
        if (!request_.is_dump()) return fields();
        reply_.nest(kind.table, [&] { reply_.nest(kind.entry, fields); });
      });
      if (!request_.is_dump()) return;
    }
    if (!request_.is_dump()) answer_with(ENOENT);
  }

  const Machine& machine_;
  const FileTree& tree_;
  const ResourcesOf& resources_;
  const netlink::Message& request_;
  netlink::Reply& reply_;
};

}  // namespace

std::vector<std::uint8_t> answer_rdma_netlink(const Machine& machine, const FileTree& tree,
                                              const ResourcesOf& resources,
                                              std::span<const std::uint8_t> request) {
  const netlink::Message message(request);
  for (std::vector<std::uint8_t> bytes;;) {
    netlink::Reply reply(message, bytes);
    try {
      Answer(machine, tree, resources, message, reply).write();
      reply.finish();
    } catch (const Refusal& refusal) {
      reply.finish(refusal.error);
    }
    if (reply.bytes() == bytes.size()) return bytes;
    bytes.resize(reply.bytes());
  }
}

}  // namespace hblsim::kernel
