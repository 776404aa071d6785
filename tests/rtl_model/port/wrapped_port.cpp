// Our port as a user's plug-in, with an adapter of its own that prints the set-up and passes it on.
// PLANT=WHILE:OUTPUT=VALUE,... puts VALUE in each byte of OUTPUT while the signal WHILE is high, or
// with -WHILE low. The value "time" changes at each edge.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "rtl_model/port/whole_port.h"

extern "C" const hblsim_rtl_plugin* hblsim_rtl_port_design();

namespace {

using hblsim::rtl::kOurAdapter;

std::span<std::uint8_t> signal(void* instance, std::string_view name) {
  const hblsim_rtl_plugin& ours = *hblsim_rtl_port_design();
  const auto* port = std::find_if(ours.ports, ours.ports + ours.port_count,
                                  [&](const hblsim_rtl_port& each) { return each.name == name; });
  return {static_cast<std::uint8_t*>(
              ours.storage(instance, static_cast<std::uint32_t>(port - ours.ports))),
          (port->width + 7) / 8};
}

const char* eval(void* instance, std::uint64_t time_ps) {
  // An output may be a register, which the design must find as it left it.
  static std::map<void*, std::map<std::string, std::vector<std::uint8_t>>> true_outputs;
  auto& own = true_outputs[instance];
  for (const auto& [name, bytes] : std::exchange(own, {}))
    std::ranges::copy(bytes, signal(instance, name).begin());

  const char* const complaint = hblsim_rtl_port_design()->eval(instance, time_ps);
  const char* const plants = std::getenv("PLANT");
  std::istringstream text(plants != nullptr ? plants : "");
  for (std::string when, name, value;
       getline(text, when, ':') && getline(text, name, '=') && getline(text, value, ',');) {
    const bool while_low = when.starts_with('-');
    if ((signal(instance, when.substr(while_low ? 1 : 0))[0] == 0) != while_low) continue;
    const std::span<std::uint8_t> output = signal(instance, name);
    own.try_emplace(name, output.begin(), output.end());
    std::ranges::fill(output,
                      static_cast<std::uint8_t>(value == "time" ? time_ps : std::stoul(value)));
  }
  return complaint;
}

}  // namespace

extern "C" const hblsim_rtl_plugin* hblsim_rtl_entry() {
  static hblsim_rtl_plugin table = *hblsim_rtl_port_design();
  table.eval = eval;
  return &table;
}

const hblsim_port_adapter* hblsim_port_adapter_entry() {
  static hblsim_port_adapter table = kOurAdapter;
  table.write_requester = [](void* adapter, std::uint32_t qpn, const hblsim_port_requester* qp,
                             const hblsim_port_requester* changed) {
    fmt::print(stderr, "requester {}: to {}, key {:#x}, mtu {}, last index {}, psn {}\n", qpn,
               qp->destination_qpn, qp->remote_key, qp->mtu, qp->last_index, qp->next_psn);
    kOurAdapter.write_requester(adapter, qpn, qp, changed);
  };
  table.set_up_cq = [](void* adapter, std::uint32_t cq, const hblsim_port_ring* ring) {
    fmt::print(stderr, "cq {}: {} entries\n", cq, ring->entries);
    kOurAdapter.set_up_cq(adapter, cq, ring);
  };
  table.at_rest = nullptr;
  return &table;
}
