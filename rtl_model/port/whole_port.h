// RTL in the place of a whole port: one of the card's own, or a partner at the end of its cable.
#pragma once

#include <memory>

#include "rtl_model/harness.h"
#include "rtl_model/plugin/port_adapter.h"

namespace hblsim::rtl {

inline constexpr unsigned kPortPrefetchEntries = 16;
extern const hblsim_port_adapter kOurAdapter;

// The checks throw std::invalid_argument if a signal of the contract is missing or of another
// shape.
void check_port(Instance& rtl);
void check_partner(Instance& rtl);

// The design is instantiated when its port first has a QP or a frame.
std::unique_ptr<Socket> install_port(Harness& harness, Card& card, unsigned port,
                                     const hblsim_rtl_plugin& plugin,
                                     const hblsim_port_adapter& adapter);
std::unique_ptr<Socket> install_partner(Harness& harness, Card& card, unsigned port,
                                        const hblsim_rtl_plugin& plugin);

}  // namespace hblsim::rtl
