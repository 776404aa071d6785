// What every engine of a port may use, on any chip: its set-up, its counters, its way to memory.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/config/card_params.h"
#include "sim/core/resource.h"
#include "sim/memory/sync_objects.h"
#include "sim/port/seams.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"

namespace hblsim::nic {

// The parts of a card that its ports share.
struct CardServices {
  const CardParams& params;
  Log& log;
  const Probes& probes;
  Bus& bus;
  SyncObjects& sync_objects;
  const AddressSpaces& spaces;
  std::function<void(unsigned vector, Time)> interrupt;
  std::function<void(VirtualAddress)> record_fault;
};

struct PortServices {
  struct Meter {
    std::string_view name;
    const Resource* resource;
  };

  PortServices(PortId port_id, const CardServices& services);
  PortServices(const PortServices&) = delete;
  PortServices& operator=(const PortServices&) = delete;

  std::string name() const { return to_string(id); }
  // Warns in this port's name. The message is formatted only if it is shown.
  template <class... Args>
  void warn(std::string_view kind, fmt::format_string<Args...> format, Args&&... args) const {
    card.log.warn(kind,
                  [&] { return name() + ": " + fmt::format(format, std::forward<Args>(args)...); });
  }
  // Counts a QP's error, and logs it.
  void explain_error(std::uint32_t qpn, std::string_view why);
  // Calls a function of the probes, for this port.
  void tell(auto what, const auto&... args) const { card.probes.tell(what, id, args...); }
  // Lists an engine's resource in reports of utilisation.
  void meter(std::string_view label, const Resource& resource) {
    meters.push_back({label, &resource});
  }

  // A packet from QP `qpn`, with its addresses filled in.
  PacketPtr packet_for(const Route& route, std::uint32_t qpn) const;
  bool on_host(VirtualAddress where) const {
    const bool bus_address = where.asid == formats::regs::kKernelAsid;
    return !card.bus.hbm().contains(where.address) &&
           (bus_address || !card.spaces.on_device(where.address));
  }

  const PortId id;
  const CardServices& card;
  const CardParams& params;
  formats::regs::PortSetup setup{};
  formats::regs::PortCounters counters{};
  std::vector<Meter> meters;
  CommonSeams seams;
  Dma dma;

 private:
  void report(DmaError error, VirtualAddress where);
};

}  // namespace hblsim::nic
