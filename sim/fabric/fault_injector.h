// Decides when the faults of a run are injected, and does the damage on links.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sim/fabric/fault.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"

namespace hblsim {

class Card;

struct FaultCount {
  std::string spec;
  std::uint64_t strikes;  // how often it was injected; the report has this name
};

// As a probe it learns of the first doorbell, from which a fault's time may count.
class FaultInjector : public Probe {
 public:
  // Takes the link at a port down or up, at both of its ends.
  using SetLink = std::function<void(PortId where, bool up)>;

  FaultInjector(std::span<const Fault> faults, std::uint64_t seed, Log& log, SetLink set_link);
  ~FaultInjector() override;

  // What the port must send into: `cable` itself, unless a link fault covers the port.
  FrameSink& intercept(PortId where, FrameSink& cable);
  // The same for a switch's end of trunk `number`, which `set_link` takes down or up.
  FrameSink& intercept(std::string_view from, std::string_view to, unsigned number,
                       FrameSink& cable, std::function<void(bool up)> set_link);
  // Throws std::invalid_argument for a fault that names trunks and has been offered none.
  void check_trunks() const;
  // Hooks the stalls and MMU faults that cover the card's ports.
  void attach(unsigned index, Card& card);

  void doorbell(PortId where, unsigned fifo, Raw message, Time at) override;
  void descriptor(PortId where, unsigned fifo, Raw message, Time at) override {
    doorbell(where, fifo, message, at);
  }

  std::vector<FaultCount> counts() const;

 private:
  struct Place;
  class Trigger;
  class FaultyCable;

  std::vector<Trigger*> covering(PortId where,
                                 const std::function<bool(const Fault&)>& wanted) const;

  FrameSink& intercept(Place place, FrameSink& cable, const std::vector<Trigger*>& triggers);

  SetLink set_link_;
  std::vector<std::unique_ptr<Trigger>> triggers_;
  std::vector<std::unique_ptr<FaultyCable>> cables_;
  bool doorbell_seen_ = false;
};

}  // namespace hblsim
