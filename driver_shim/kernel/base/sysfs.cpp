#include "driver_shim/kernel/base/sysfs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <unistd.h>

#include <cstdio>

#include "driver_shim/kernel/base/counters.h"
#include "driver_shim/kernel/base/gids.h"

namespace hblsim::kernel {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kUverbsMajor = 231;
constexpr unsigned kFirstUverbsMinor = 192;
constexpr unsigned kAccelMajor = 261;

const std::string kVerbsClass = "/sys/class/infiniband_verbs";
const std::string kRdmaClass = "/sys/class/infiniband";
const std::string kAccelClass = "/sys/class/accel";

std::string rdma_folder(unsigned card) { return fmt::format("{}/hbl_{}", kRdmaClass, card); }
std::string port_folder(unsigned card, unsigned port) {
  return fmt::format("{}/ports/{}", rdma_folder(card), port + 1);
}
std::string pci_address(unsigned card) {
  return fmt::format("{:04x}:{:02x}:00.0", card / 8, 0x19 + 0x1A * (card % 8));
}

}  // namespace

NodePaths::NodePaths(unsigned card)
    : uverbs(fmt::format("/dev/infiniband/uverbs{}", card)),
      compute(fmt::format("/dev/accel/accel{}", card)),
      control(fmt::format("/dev/accel/accel_controlD{}", card)) {}

void Sysfs::make_folder(const std::string& path) const {
  fs::create_directories(root_.native() + path);
}

void Sysfs::write(const std::string& path, std::string_view line) const {
  const std::string file = root_.native() + path;
  const std::string text = std::string(line) + '\n';
  // Cut only after writing, so that no reader finds a rewritten file empty.
  const int fd = open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  const auto bytes = static_cast<ssize_t>(text.size());
  const bool written =
      fd >= 0 && ::write(fd, text.data(), text.size()) == bytes && ftruncate(fd, bytes) == 0;
  const std::error_code error(errno, std::generic_category());
  if (fd >= 0) close(fd);
  if (!written) throw fs::filesystem_error("cannot write the fake sysfs", file, error);
}

void Sysfs::link(const std::string& path, const std::string& target) const {
  fs::create_symlink(fs::path(target).lexically_relative(fs::path(path).parent_path()),
                     root_.native() + path);
}

void Sysfs::add_shared() {
  for (const char* folder : {"/dev/infiniband", "/dev/accel", "/sys/dev/char"}) make_folder(folder);
  make_folder(kVerbsClass);
  write(kVerbsClass + "/abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION));
}

void Sysfs::add_card(Board& board) {
  const unsigned card = board.site.card;
  const DriverFacts& facts = board.machine.facts;
  if (card == 0) add_shared();

  const std::string rdma = rdma_folder(card);
  const std::string pci_device = fmt::format("{}/accel{}/device", kAccelClass, card);
  add_compute_device(board, pci_device);

  const std::string verbs = fmt::format("{}/uverbs{}", kVerbsClass, card);
  const std::string number = fmt::format("{}:{}", kUverbsMajor, kFirstUverbsMinor + card);
  make_folder(verbs);
  write(NodePaths(card).uverbs, number);
  write(verbs + "/dev", number);
  write(verbs + "/ibdev", fmt::format("hbl_{}", card));
  write(verbs + "/abi_version", std::to_string(facts.abi_version));
  link(verbs + "/device", pci_device);

  make_folder(rdma + "/ports");
  make_folder(rdma + "/hw_counters");
  write(rdma + "/hw_counters/fatal_event", "0");
  const std::uint64_t id = node_guid(board);
  const std::string guid = fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", id >> 48, id >> 32 & 0xFFFF,
                                       id >> 16 & 0xFFFF, id & 0xFFFF);
  write(rdma + "/node_type", facts.channel_adapter ? "1: CA" : "7: unspecified");
  write(rdma + "/node_desc", facts.description);
  if (!facts.description.empty()) write(rdma + "/board_id", facts.description);
  write(rdma + "/node_guid", guid);
  write(rdma + "/sys_image_guid", guid);
  write(rdma + "/fw_ver", kFirmwareVersion);
  link(rdma + "/device", pci_device);
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) update_port(board, port);
}

void Sysfs::add_compute_device(const Board& board, const std::string& pci_device) {
  const Machine& machine = board.machine;
  const unsigned card = board.site.card;
  constexpr unsigned kVendor = formats::abi::accel::kPciVendor;
  make_folder(pci_device);
  write(pci_device + "/device_type", machine.facts.device_type);
  write(pci_device + "/pci_addr", pci_address(card));
  write(pci_device + "/parent_device", pci_address(card));
  write(pci_device + "/module_id", std::to_string(board.site.module_id));
  write(pci_device + "/status", "Operational");
  write(pci_device + "/numa_node", "-1");
  write(pci_device + "/vendor", fmt::format("{:#06x}", kVendor));
  write(pci_device + "/device", fmt::format("{:#06x}", machine.chip.pci_device));
  write(pci_device + "/modalias",
        fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd{2:08X}bc12sc00i00", kVendor,
                    machine.chip.pci_device, machine.facts.pci_subsystem));

  // Older libraries take a control node's minor to be its compute node's plus one, and look for
  // pci_addr beside `device`.
  const NodePaths nodes(card);
  unsigned minor = 2 * card;
  for (const std::string& node : {nodes.compute, nodes.control}) {
    const std::string folder = kAccelClass + node.substr(node.rfind('/'));
    const std::string number = fmt::format("{}:{}", kAccelMajor, minor++);
    make_folder(folder);
    write(node, number);
    write(folder + "/dev", number);
    link(folder + "/pci_addr", pci_device + "/pci_addr");
    link("/sys/dev/char/" + number, folder);
    if (node == nodes.control) link(folder + "/device", pci_device);
  }
}

// Internal ports differ only in their link state, and a run may have thousands, so each is a link
// to one of two folders, until it has counters.
void Sysfs::update_port(Board& board, unsigned port) {
  const std::string path = port_folder(board.site.card, port);
  if (board.site.external(port) || counters_written_.contains(path))
    return write_port(board, port, path);

  const std::string shared =
      rdma_folder(0) + (board.link_is_up(port) ? "/.internal_port_up" : "/.internal_port_down");
  if (shared_ports_.insert(shared).second) write_port(board, port, shared);
  if (!fs::is_symlink(root_.native() + path)) return link(path, shared);
  link(path + ".new", shared);
  fs::rename(root_.native() + path + ".new", root_.native() + path);
}

void Sysfs::update_counters(Board& board, unsigned port) {
  const std::string folder = port_folder(board.site.card, port);
  const auto [entry, first_time] = counters_written_.try_emplace(folder);
  if (first_time && !board.site.external(port)) {
    fs::remove(root_.native() + folder);
    write_port(board, port, folder);
  }
  const auto counters = name_counters(board.link.port(port).read(formats::regs::kPortCounters));
  std::vector<std::uint64_t>& written = entry->second;
  written.resize(counters.size());
  for (std::size_t i = 0; i < counters.size(); ++i) {
    if (std::exchange(written[i], counters[i].value) == counters[i].value && !first_time) continue;
    write(folder + "/hw_counters/" + counters[i].name, std::to_string(counters[i].value));
  }
}

std::optional<PortId> Sysfs::port_at(std::string_view path) {
  unsigned card = 0;
  unsigned number = 0;
  const std::string pattern = kRdmaClass + "/hbl_%u/ports/%u";
  if (std::sscanf(std::string(path).c_str(), pattern.c_str(), &card, &number) != 2)
    return std::nullopt;
  return PortId{card, number - 1};
}

void Sysfs::write_port(Board& board, unsigned port, const std::string& folder) {
  if (!fs::exists(root_.native() + folder)) {
    for (const char* part :
         {"/pkeys", "/gids", "/gid_attrs/types", "/gid_attrs/ndevs", "/hw_counters"}) {
      make_folder(folder + part);
    }
    write(folder + "/pkeys/0", "0xffff");
    write(folder + "/link_layer", "Ethernet");
    write(folder + "/rate", board.machine.facts.link_rate);
    write(folder + "/state", board.is_open(port) ? "4: ACTIVE" : "1: DOWN");
    for (unsigned index = 0; index < gid_table_length(board, port); ++index) {
      const auto entry = gid_at(board, port, index);
      write(fmt::format("{}/gids/{}", folder, index), to_string(entry ? entry->gid : Gid{}));
      if (!entry) continue;
      write(fmt::format("{}/gid_attrs/types/{}", folder, index),
            entry->type == IB_UVERBS_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
      if (board.site.external(port)) {
        write(fmt::format("{}/gid_attrs/ndevs/{}", folder, index), kNetdevName);
      }
    }
  }
  write(folder + "/phys_state", board.link_is_up(port) ? "5: LinkUp" : "3: Disabled");
}

}  // namespace hblsim::kernel
