// The folders that Linux's driver core and PCI core make for any device.
#pragma once

#include "driver_shim/kernel/base/board.h"
#include "driver_shim/kernel/file_tree.h"

namespace hblsim::kernel {

using Folder = FileTree::Folder;

// Such as "0000:19:00.0".
std::string pci_address(unsigned card);

// As systemd names a port's network interface, such as "enp25s0d8".
std::string interface_name(unsigned card, unsigned port);

// Adds a card's PCI function, behind a root port of its own.
Folder add_pci_function(Folder root, const Board& board);

// Adds a device to a class. `group` is the parent's folder for its devices of that class.
Folder add_class_device(Folder its_class, Folder parent, Folder group, std::string_view name,
                        std::string_view uevent);

// Adds a loaded module.
Folder add_module(Folder root, std::string_view name);

}  // namespace hblsim::kernel
