// The network interfaces of the cards' external ports, from which programs learn the ports' MAC
// addresses. They carry no traffic: they are in /sys/class/net and in getifaddrs's list, and they
// tell ethtool their driver.
#pragma once

#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {

// An ioctl of SIOCETHTOOL.
Served ask_ethtool(const SystemCall& call);

}  // namespace hblsim::preload
