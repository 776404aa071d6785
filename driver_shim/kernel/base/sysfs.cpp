#include "driver_shim/kernel/base/sysfs.h"

#include <fmt/format.h>
#include <linux/major.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <sys/sysmacros.h>

#include <cstdio>

#include "driver_shim/kernel/base/counters.h"
#include "driver_shim/kernel/base/gids.h"

namespace hblsim::kernel {
namespace {

using file_tree::Role;

constexpr unsigned kUverbsMajor = 231;
constexpr unsigned kFirstUverbsMinor = 192;
constexpr unsigned kAccelMajor = 261;
constexpr unsigned kRdmaCmMinor = 58;

std::string_view phys_state(Board& board, unsigned port) {
  return board.link_is_up(port) ? "5: LinkUp" : "3: Disabled";
}

std::string_view port_state(Board& board, unsigned port) {
  return board.is_active(port) ? "4: ACTIVE" : "1: DOWN";
}

Folder add_counter_folder(Folder parent) {
  const Folder counters = parent.folder("hw_counters");
  counters.file("lifespan", "10", 0644);
  return counters;
}

// The type and interface of an empty slot cannot be read.
void add_gids(const Board& board, unsigned port, Folder folder) {
  const Folder gids = folder.folder("gids");
  const Folder attributes = folder.folder("gid_attrs");
  const Folder interfaces = attributes.folder("ndevs");
  const Folder types = attributes.folder("types");
  for (unsigned index = 0; index < gid_table_length(board, port); ++index) {
    const std::string name = std::to_string(index);
    const auto entry = gid_at(board, port, index);
    gids.file(name, to_string(entry ? entry->gid : Gid{}));
    if (entry) {
      types.file(name, entry->type == IB_UVERBS_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
    } else {
      types.failing_file(name, EINVAL);
    }
    if (entry && board.site.external(port)) {
      interfaces.file(name, interface_name(board.site.card, port));
    } else {
      interfaces.failing_file(name, EINVAL);
    }
  }
}

}  // namespace

NodePaths::NodePaths(unsigned card)
    : uverbs(fmt::format("/dev/infiniband/uverbs{}", card)),
      compute(fmt::format("/dev/accel/accel{}", card)),
      control(fmt::format("/dev/accel/accel_controlD{}", card)) {}

Sysfs::Sysfs(const std::filesystem::path& stand_ins) : tree_(stand_ins) {
  const Folder root = tree_.root();
  verbs_.in_sys.file("abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION));
  classes_.folder("habanalabs", Role::kHidden);  // the class of older drivers
  add_module(root, "ib_core");
  add_module(root, "ib_uverbs");
  root.shared("sys/bus/pci/drivers/habanalabs").link("module", add_module(root, "habanalabs"));
}

void Sysfs::add_card(Board& board) {
  const unsigned card = board.site.card;
  const Folder function = add_pci_function(tree_.root(), board);
  add_compute_device(board, function);
  add_rdma_device(board, function);
  add_interfaces(board, function);
  const Folder verbs =
      add_node(verbs_, function, function.folder("infiniband_verbs"), NodePaths(card).uverbs,
               makedev(kUverbsMajor, kFirstUverbsMinor + card), "DEVMODE=0666");
  verbs.file("ibdev", fmt::format("hbl_{}", card));
  verbs.file("abi_version", std::to_string(board.machine.facts.abi_version));
}

void Sysfs::add_rdma_cm() {
  const Folder root = tree_.root();
  const Folder misc = classes_.shared("misc");
  const Folder device = root.shared("sys/devices/virtual/misc").folder("rdma_cm");
  const std::string pair = fmt::format("{}:{}", MISC_MAJOR, kRdmaCmMinor);
  misc.link(device);
  device.link("subsystem", misc);
  device.file("abi_version", std::to_string(RDMA_USER_CM_ABI_VERSION));
  device.file("dev", pair);
  device.file("uevent",
              fmt::format("MAJOR={}\nMINOR={}\nDEVNAME=infiniband/rdma_cm\nDEVMODE=0666",
                          MISC_MAJOR, kRdmaCmMinor),
              0644);
  verbs_.in_dev.device("rdma_cm", makedev(MISC_MAJOR, kRdmaCmMinor));
  root.shared("sys/dev/char").link(pair, device);
  add_module(root, "rdma_cm");
  add_module(root, "rdma_ucm");
}

Folder Sysfs::add_node(const NodeClass& its_class, Folder function, Folder group,
                       const std::string& path, dev_t number, std::string_view more_uevent) {
  const std::string name = path.substr(path.rfind('/') + 1);
  const std::string pair = fmt::format("{}:{}", major(number), minor(number));
  const Folder device =
      add_class_device(its_class.in_sys, function, group, name,
                       fmt::format("MAJOR={}\nMINOR={}\nDEVNAME={}/{}\n{}", major(number),
                                   minor(number), its_class.in_dev.name(), name, more_uevent));
  device.file("dev", pair);
  its_class.in_dev.device(name, number);
  tree_.root().shared("sys/dev/char").link(pair, device);
  return device;
}

void Sysfs::add_compute_device(const Board& board, Folder function) {
  const unsigned card = board.site.card;
  function.file("device_type", board.machine.facts.device_type);
  function.file("pci_addr", pci_address(card));
  function.file("parent_device", pci_address(card));
  function.file("module_id", std::to_string(board.site.module_id));
  function.file("status", "Operational");

  // Older libraries take a control node's minor to be its compute node's plus one, and look for
  // pci_addr beside `device`.
  const NodePaths nodes(card);
  const Folder group = function.folder("accel");
  unsigned minor = 2 * card;
  for (const std::string& node : {nodes.compute, nodes.control}) {
    add_node(accel_, function, group, node, makedev(kAccelMajor, minor++), "DEVTYPE=accel_minor")
        .file("pci_addr", pci_address(card));
  }
}

void Sysfs::add_interfaces(Board& board, Folder function) {
  if (board.site.external_ports == 0) return;
  const Folder group = function.folder("net");
  for (unsigned port = 0; port < board.ports(); ++port) {
    if (board.site.external(port)) add_interface(board, port, function, group);
  }
}

void Sysfs::add_interface(Board& board, unsigned port, Folder function, Folder group) {
  const PortId id{board.site.card, port};
  const std::string name = interface_name(id.card, port);
  file_tree::Interface& interface = interfaces_.emplace_back(file_tree::Interface{
      .index = static_cast<std::int32_t>(interface_index(id)),
      .flags = IFF_BROADCAST | IFF_MULTICAST | (board.is_open(port) ? unsigned{IFF_UP} : 0),
      .mtu_bytes = board.machine.params.netdev_mtu_bytes,
      .pci_function = static_cast<std::int32_t>(function.id())});
  name.copy(interface.name.data(), interface.name.size() - 1);
  for (unsigned i = 0; i < interface.mac.size(); ++i)
    interface.mac[i] = static_cast<std::uint8_t>(port_mac(id.card, port) >> (40 - 8 * i));
  for (const auto& address : addresses_of(board.machine, id))
    interface.address_slots.at(interface.address_count++) = address;

  const Folder device =
      add_class_device(classes_.shared("net"), function, group, name,
                       fmt::format("INTERFACE={}\nIFINDEX={}", name, interface.index));
  device.file("address", fmt::format("{:02x}", fmt::join(interface.mac, ":")));
  device.file("addr_len", std::to_string(interface.mac.size()));
  device.file("broadcast", "ff:ff:ff:ff:ff:ff");
  device.file("dev_id", "0x0");
  device.file("dev_port", std::to_string(port));
  device.file("duplex", "full");
  for (const char* file : {"ifindex", "iflink"}) device.file(file, std::to_string(interface.index));
  device.file("flags", fmt::format("{:#x}", interface.flags), 0644);
  device.file("mtu", std::to_string(interface.mtu_bytes), 0644);
  device.file("speed",
              std::to_string(1000 * std::stoi(std::string(board.machine.facts.link_rate))));
  device.file("type", std::to_string(ARPHRD_ETHER));
  PortFiles& files = ports_.at(id.card).at(port);
  files.operstate = device.file("operstate", "", 0444, Role::kChanging);
  files.carrier = device.file("carrier", "", 0644, Role::kChanging);
  interface.operstate = static_cast<std::int32_t>(files.operstate);
  update_port(board, port);
}

void Sysfs::list_interfaces() {
  const auto count = static_cast<std::uint32_t>(interfaces_.size());
  std::string bytes(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(interfaces_.data()),
               std::span(interfaces_).size_bytes());
  tree_.root().shared("sys").binary_file(file_tree::kInterfacesFile, bytes, 0, Role::kHidden);
}

void Sysfs::add_rdma_device(Board& board, Folder function) {
  const DriverFacts& facts = board.machine.facts;
  const std::string name = fmt::format("hbl_{}", board.site.card);
  const Folder device =
      add_class_device(rdma_class_, function, function.folder("infiniband"), name, "NAME=" + name);
  const std::uint64_t id = node_guid(board);
  const std::string guid = fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", id >> 48, id >> 32 & 0xFFFF,
                                       id >> 16 & 0xFFFF, id & 0xFFFF);
  device.file("node_type", facts.channel_adapter ? "1: CA" : "7: unspecified");
  device.file("node_desc", facts.description, 0644);
  if (!facts.description.empty()) device.file("board_id", facts.description);
  device.file("node_guid", guid);
  device.file("sys_image_guid", guid);
  device.file("fw_ver", kFirmwareVersion);
  const std::uint32_t all_ports = (1U << board.ports()) - 1;
  device.file("ports_mask", fmt::format("{:x}", all_ports));
  device.file("ext_ports_mask", fmt::format("{:x}", board.site.external_ports & all_ports));
  add_counter_folder(device).file("fatal_event", "0");

  const Folder ports = device.folder("ports");
  auto& files = ports_.emplace_back();
  for (unsigned port = 0; port < board.ports(); ++port)
    files.push_back(add_port(board, port, ports));
}

Sysfs::PortFiles Sysfs::add_port(Board& board, unsigned port, Folder ports) {
  const DriverFacts& facts = board.machine.facts;
  const Folder folder = ports.folder(std::to_string(port + 1));
  PortFiles files{folder.file("phys_state", phys_state(board, port), 0444, Role::kChanging),
                  folder.file("state", port_state(board, port), 0444, Role::kChanging)};
  folder.file("link_layer", "Ethernet");
  folder.file("rate", facts.link_rate);
  folder.file(
      "cap_mask",
      fmt::format("{:#010x}", facts.channel_adapter ? int{IB_UVERBS_PCF_IP_BASED_GIDS} : 0));
  for (const char* name : {"lid", "sm_lid"}) folder.file(name, "0x0");
  for (const char* name : {"lid_mask_count", "sm_sl"}) folder.file(name, "0");
  folder.folder("pkeys").file("0", "0xffff");
  add_gids(board, port, folder);

  static const std::vector<Counter> counters = name_counters({});
  const Folder counter_folder = add_counter_folder(folder);
  files.counters.reserve(counters.size());
  for (const Counter& counter : counters) {
    files.counters.push_back(counter_folder.file(counter.name, "0", 0444, Role::kCounter));
  }
  return files;
}

void Sysfs::update_port(Board& board, unsigned port) {
  if (board.site.card >= ports_.size()) return;  // the drivers are still loading
  if (port >= board.ports()) return;
  const PortFiles& files = ports_[board.site.card].at(port);
  tree_.set(files.phys_state, phys_state(board, port));
  tree_.set(files.state, port_state(board, port));
  if (!board.site.external(port)) return;
  tree_.set(files.operstate, board.link_is_up(port) ? "up" : "down");
  tree_.set(files.carrier, board.link_is_up(port) ? "1" : "0");
}

void Sysfs::update_counters(Board& board, unsigned port) {
  const auto counters = name_counters(board.link.port(port).read(formats::regs::kPortCounters));
  const PortFiles& files = ports_.at(board.site.card).at(port);
  for (std::size_t i = 0; i < counters.size(); ++i) {
    tree_.set(files.counters[i], std::to_string(counters[i].value));
  }
}

std::optional<PortId> Sysfs::port_at(std::string_view path) {
  unsigned card = 0;
  unsigned number = 0;
  const std::string rest(path.substr(std::min(path.find("/hbl_"), path.size())));
  if (std::sscanf(rest.c_str(), "/hbl_%u/ports/%u", &card, &number) != 2) return std::nullopt;
  return PortId{card, number - 1};
}

}  // namespace hblsim::kernel
