// The device's folders in sysfs, file by file.
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

namespace fs = std::filesystem;

bool matches(const char* pattern, const std::string& text) {
  return fnmatch(pattern, text.c_str(), FNM_EXTMATCH) == 0;
}

// Of numbered files, one stands for all. Drivers name their own counters.
constexpr const char* kSkipped =
    "@(ports/!(1|1/*)|*/@(gids|types|ndevs)/!(0)|?(*/)hw_counters/!(lifespan)|"
    "@(virtio+([0-9])|accel|infiniband*|msi_irqs|link)/*)";

// Where two devices have a right to differ, a file is judged by the form of its text.
constexpr std::array<std::array<const char*, 2>, 17> kForms{{
    {"*_guid", "????:????:????:????\n"},
    {"*/gids/0", "????:????:????:????:????:????:????:????\n"},
    {"@(*/ndevs/0|node_desc|fw_ver)", "*\n"},
    {"*/cap_mask", "0x????????\n"},
    {"*/rate", "+([0-9.]) Gb/sec (+([0-9])X ?DR)\n"},
    {"@(abi_version|irq|*_link_width|*/lifespan)", "+([0-9])\n"},
    {"power/runtime_@(active_time|active_kids|usage)", "+([0-9])\n"},
    {"?(subsystem_)@(vendor|device)", "0x????\n"},
    {"class", "0x??????\n"},
    {"revision", "0x??\n"},
    {"*_link_speed", "+([0-9]).? GT/s PCIe\n"},
    {"local_cpus", "+([0-9a-f,])\n"},
    {"local_cpulist", "+([-0-9,])\n"},
    {"modalias", "pci:v????????d????????sv????????sd????????bc??sc??i??\n"},
    {"resource", "+(0x???????????????? 0x???????????????? 0x????????????????\n)"},
    {"reset_method", "+([a-z_ ])\n"},
    {"uevent",
     "DRIVER=*\nPCI_CLASS=+([0-9A-F])\nPCI_ID=????:????\nPCI_SUBSYS_ID=????:????\n"
     "PCI_SLOT_NAME=????:??:??.?\nMODALIAS=pci:*\n"},
}};

std::string contents(const fs::path& path, const std::string& name) {
  const int fd = open(path.c_str(), O_RDONLY);
  if (fd < 0) return "open " + result(fd);
  std::string text(kPage, '\0');
  const ssize_t bytes = read(fd, text.data(), name == "config" ? 64 : text.size());
  const std::string outcome = result(bytes);
  close(fd);
  if (bytes < 0) return "read " + outcome;
  if (name == "config") return std::to_string(bytes) + " bytes";
  text.resize(bytes);
  for (const auto& [files, form] : kForms) {
    if (matches(files, name) && matches(form, text)) return "of the usual form";
  }
  std::ranges::replace(text, '\n', '$');
  return '"' + text + '"';
}

std::string target(const fs::path& link) {
  const std::string full = fs::canonical(link);
  const bool relative = fs::read_symlink(link).is_relative();
  return (relative ? "leads up to " : "leads to ") + (matches("/sys/bus/pci/drivers/*", full)
                                                          ? "a driver"
                                                      : matches("/sys/devices/*", full) ? "a device"
                                                                                        : full);
}

void check_tree(const std::string& title, const fs::path& given) {
  const fs::path root = fs::canonical(given);
  const std::set<fs::directory_entry> entries{fs::recursive_directory_iterator(root), {}};
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().lexically_relative(root);
    if (matches(kSkipped, name)) continue;
    struct stat status {};
    lstat(entry.path().c_str(), &status);
    std::string facts = octal(status.st_mode) + ", owner " + std::to_string(status.st_uid) +
                        ", size " + std::to_string(status.st_size);
    if (S_ISLNK(status.st_mode)) facts += ", " + target(entry);
    if (S_ISREG(status.st_mode)) facts += ", " + contents(entry, name);
    say((title + '/').append(name), facts);
  }
}

}  // namespace

void check_trees(const std::string& pci_function) {
  check_tree("hbl_0", "/sys/class/infiniband/hbl_0");
  check_tree("uverbs0", "/sys/class/infiniband_verbs/uverbs0");
  check_tree("pci", pci_function);

  const fs::path function = fs::canonical(pci_function);
  const fs::path address = function.filename();
  say("pci function lies behind a port",
      matches("/sys/devices/pci+([0-9a-f:])/+([0-9a-f:.])/+([0-9a-f:.])", function));
  say("pci port's class", contents(function.parent_path() / "class", ""));
  say("pci port's link", contents(function.parent_path() / "max_link_speed", "max_link_speed"));
  say("pci bus lists the function", fs::equivalent("/sys/bus/pci/devices" / address, function));
  say("pci driver lists the function", fs::equivalent(function / "driver" / address, function));
  say("pci driver has a module",
      fs::canonical(function / "driver/module").parent_path() == "/sys/module");
  say("module ib_uverbs", contents("/sys/module/ib_uverbs/initstate", ""));
  say("verbs abi_version", contents("/sys/class/infiniband_verbs/abi_version", ""));
}

}  // namespace hblsim::test
