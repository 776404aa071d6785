# Writes the header OUTPUT, which names the SOURCES on both sides of the channel by their hash.
set(hashes "")
foreach(source ${SOURCES})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 8 version)
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
// Made by driver_shim/channel/version.cmake.
#pragma once

#include <array>
#include <cstdint>

namespace hblsim::channel {

inline constexpr std::uint32_t kVersion = 0x@version@;
// The shim's file holds this, so that the simulator can tell before it starts a program.
inline constexpr auto kStamp = std::to_array("hblsim channel @version@");

}  // namespace hblsim::channel
]])
