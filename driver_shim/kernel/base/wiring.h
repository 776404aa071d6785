// What the drivers know of the cables, only to explain a connection that cannot work.
#pragma once

#include <string>

#include "driver_shim/kernel/base/call.h"
#include "driver_shim/kernel/base/gids.h"

namespace hblsim::kernel {

// The kind and text of the note that says why `subject`, such as a QP, cannot reach its peer.
inline constexpr std::string_view kUnreachable = "unreachable";
std::string explain_unreachable(const std::string& subject, const std::string& reason);
void note_unreachable(Call& call, const std::string& subject, const std::string& reason);

// For a port that is down, since programs then give up before they connect anything.
void note_if_uncabled(Call& call, const Topology& topology, PortId port);

// Gives that note if frames from `from` cannot arrive at `to`.
void check_route(Call& call, const Topology& topology, const std::string& subject, PortId from,
                 const Destination& to);

}  // namespace hblsim::kernel
