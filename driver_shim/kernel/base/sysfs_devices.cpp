#include "driver_shim/kernel/base/sysfs_devices.h"

#include <fmt/core.h>
#include <linux/pci_regs.h>
#include <unistd.h>

#include <array>

namespace hblsim::kernel {
namespace {

constexpr unsigned kLanes = 16;
constexpr std::uint32_t kAcceleratorClass = 0x120000;
constexpr std::uint32_t kBridgeClass = 0x060400;

struct PciFunction {
  unsigned domain;
  unsigned bus;
  std::uint16_t vendor;
  std::uint16_t device;
  std::uint16_t subsystem_device;
  std::uint32_t class_code;
  unsigned generation;
  std::string_view driver;

  bool is_bridge() const { return class_code == kBridgeClass; }
};

unsigned domain_of(unsigned card) { return card / 8; }
unsigned bus_of(unsigned card) { return 0x19 + 0x1A * (card % 8); }
std::string address_of(unsigned domain, unsigned bus) {
  return fmt::format("{:04x}:{:02x}:00.0", domain, bus);
}

// A device on a bus is held active; a class device has no power management.
void add_power(Folder device, bool on_bus) {
  const Folder power = device.folder("power");
  power.file("async", on_bus ? "enabled" : "disabled", 0644);
  power.failing_file("autosuspend_delay_ms", EIO, 0644);
  power.file("control", on_bus ? "on" : "auto", 0644);
  power.file("runtime_enabled", on_bus ? "forbidden" : "disabled");
  power.file("runtime_status", on_bus ? "active" : "unsupported");
  for (const char* name :
       {"runtime_active_kids", "runtime_active_time", "runtime_suspended_time", "runtime_usage"}) {
    power.file(name, "0");
  }
}

// The header, and the PCI Express capability, where lspci and hwloc read the link's speed.
std::string config_space(const PciFunction& function) {
  constexpr unsigned kCapability = PCI_STD_HEADER_SIZEOF;
  std::string bytes(PCI_CFG_SPACE_SIZE, '\0');
  const auto put = [&](unsigned offset, std::uint32_t value) {
    for (; value != 0; value >>= 8) bytes.at(offset++) = static_cast<char>(value);
  };
  put(PCI_VENDOR_ID, function.vendor);
  put(PCI_DEVICE_ID, function.device);
  put(PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  put(PCI_STATUS, PCI_STATUS_CAP_LIST);
  put(PCI_CLASS_REVISION, function.class_code << 8 | kPciRevision);
  put(PCI_CAPABILITY_LIST, kCapability);
  if (function.is_bridge()) {
    put(PCI_HEADER_TYPE, PCI_HEADER_TYPE_BRIDGE);
    put(PCI_PRIMARY_BUS, function.bus);
    put(PCI_SECONDARY_BUS, function.bus + 1);
    put(PCI_SUBORDINATE_BUS, function.bus + 1);
  } else {
    put(PCI_SUBSYSTEM_VENDOR_ID, function.vendor);
    put(PCI_SUBSYSTEM_ID, function.subsystem_device);
  }
  constexpr unsigned kVersion = 2;
  const unsigned type = function.is_bridge() ? PCI_EXP_TYPE_ROOT_PORT : PCI_EXP_TYPE_ENDPOINT;
  put(kCapability, PCI_CAP_ID_EXP);
  put(kCapability + PCI_EXP_FLAGS, type << 4 | kVersion);
  for (const unsigned link : {PCI_EXP_LNKCAP, PCI_EXP_LNKSTA}) {
    put(kCapability + link, kLanes << PCI_EXP_LNKSTA_NLW_SHIFT | function.generation);
  }
  return bytes;
}

// A device that is on no NUMA node is near every CPU.
void add_local_cpus(Folder folder) {
  static const long count = sysconf(_SC_NPROCESSORS_ONLN);
  std::string mask = fmt::format("{:x}", (std::uint64_t{2} << (count - 1) % 32) - 1);
  for (long left = count; left > 32; left -= 32) mask += ",ffffffff";
  folder.file("local_cpus", mask);
  folder.file("local_cpulist", count == 1 ? "0" : fmt::format("0-{}", count - 1));
  folder.file("numa_node", "-1", 0644);
}

void add_identity(Folder folder, const PciFunction& function) {
  const std::string modalias =
      fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd{2:08X}bc{3:02X}sc{4:02X}i00", function.vendor,
                  function.device, function.subsystem_device, function.class_code >> 16,
                  function.class_code >> 8 & 0xFF);
  folder.file("modalias", modalias);
  folder.file("vendor", fmt::format("{:#06x}", function.vendor));
  folder.file("device", fmt::format("{:#06x}", function.device));
  folder.file("subsystem_vendor", fmt::format("{:#06x}", function.vendor));
  folder.file("subsystem_device", fmt::format("{:#06x}", function.subsystem_device));
  folder.file("class", fmt::format("{:#08x}", function.class_code));
  folder.file("revision", fmt::format("{:#04x}", kPciRevision));
  folder.binary_file("config", config_space(function), 0644);
  folder.file("uevent",
              fmt::format("DRIVER={0}\nPCI_CLASS={1:04X}\nPCI_ID={2:04X}:{3:04X}\n"
                          "PCI_SUBSYS_ID={2:04X}:{4:04X}\nPCI_SLOT_NAME={5}\nMODALIAS={6}",
                          function.driver, function.class_code, function.vendor, function.device,
                          function.subsystem_device, folder.name(), modalias),
              0644);
}

Folder add_function(Folder root, Folder parent, const PciFunction& function) {
  const Folder folder = parent.folder(address_of(function.domain, function.bus));
  const Folder bus = root.shared("sys/bus/pci");
  const Folder driver = bus.shared("drivers").shared(function.driver);
  bus.shared("devices").link(folder);
  driver.link(folder);
  folder.link("subsystem", bus);
  folder.link("driver", driver);
  add_identity(folder, function);
  add_local_cpus(folder);
  add_power(folder, true);

  for (const std::string which : {"current", "max"}) {
    folder.file(which + "_link_speed", fmt::format("{}.0 GT/s PCIe", 1 << function.generation));
    folder.file(which + "_link_width", std::to_string(kLanes));
  }
  // Programs reach registers through the drivers, so no BAR is shown.
  std::string resources;
  for (unsigned line = 0; line < (function.is_bridge() ? 17 : 13); ++line) {
    resources += "0x0000000000000000 0x0000000000000000 0x0000000000000000\n";
  }
  folder.binary_file("resource", resources, 0444);

  struct Setting {
    const char* name;
    const char* line;
    mode_t rights;
  };
  for (const auto& [name, line, rights] : std::to_array<Setting>({
           {"ari_enabled", "0", 0444},
           {"broken_parity_status", "0", 0644},
           {"consistent_dma_mask_bits", "64", 0444},
           {"d3cold_allowed", "1", 0644},
           {"dma_mask_bits", "64", 0444},
           {"driver_override", "(null)", 0644},
           {"enable", "1", 0644},
           {"irq", "0", 0444},
           {"msi_bus", "1", 0644},
           {"power_state", "D0", 0444},
           {"remove", "", 0220},
           {"rescan", "", 0200},
           {"reset", "", 0200},
           {"reset_method", "bus", 0644},
       })) {
    folder.file(name, line, rights);
  }
  folder.folder("link");
  return folder;
}

}  // namespace

std::string pci_address(unsigned card) { return address_of(domain_of(card), bus_of(card)); }

std::string interface_name(unsigned card, unsigned port) {
  const auto unless_zero = [](char letter, unsigned number) {
    return number == 0 ? "" : letter + std::to_string(number);
  };
  return fmt::format("en{}p{}s0{}", unless_zero('P', domain_of(card)), bus_of(card),
                     unless_zero('d', port));
}

Folder add_pci_function(Folder root, const Board& board) {
  constexpr std::uint16_t kIntel = 0x8086;
  constexpr std::uint16_t kXeonRootPort = 0x347A;
  const DriverFacts& facts = board.machine.facts;
  const unsigned domain = domain_of(board.site.card);
  const unsigned bus = bus_of(board.site.card);
  const Folder host = root.shared(fmt::format("sys/devices/pci{:04x}:{:02x}", domain, bus - 1));
  const Folder port = add_function(
      root, host,
      {domain, bus - 1, kIntel, kXeonRootPort, 0, kBridgeClass, facts.pcie_generation, "pcieport"});
  return add_function(
      root, port,
      {domain, bus, formats::abi::accel::kPciVendor, board.machine.chip.pci_device,
       facts.pci_subsystem, kAcceleratorClass, facts.pcie_generation, "habanalabs"});
}

Folder add_class_device(Folder its_class, Folder parent, Folder group, std::string_view name,
                        std::string_view uevent) {
  const Folder device = group.folder(name);
  its_class.link(device);
  device.link("subsystem", its_class);
  device.link("device", parent);
  device.file("uevent", uevent, 0644);
  add_power(device, false);
  return device;
}

Folder add_module(Folder root, std::string_view name) {
  const Folder loaded = root.shared("sys/module").shared(name);
  loaded.file("initstate", "live");
  return loaded;
}

}  // namespace hblsim::kernel
