#pragma once

#include <string>

namespace hblsim {

struct PortId {
  unsigned card;
  unsigned port;  // the hardware's number, from 0

  bool operator==(const PortId&) const = default;
};

// The port's name in every message: its device and its verbs number, as in "hbl_0 port 1".
inline std::string to_string(PortId id) {
  return "hbl_" + std::to_string(id.card) + " port " + std::to_string(id.port + 1);
}

}  // namespace hblsim
