#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "sim/config/card_params.h"
#include "testbench/driver/qp.h"

namespace hblsim::bench {

// A small driver for one card. It checks nothing, so it can also do what a real one refuses.
class Driver {
 public:
  Driver(Card& card, const Site& site, const ChipFacts& chip);

  Host& host() { return host_; }
  const CardParams& card_params() const { return card_params_; }

  // Each of these is made on first use; only then do the options count.
  AddressSpace& space(std::uint32_t asid = 1);
  Port& port(unsigned number, const PortOptions& options = {});

  // Numbers count from 1. The QP still needs connecting.
  Qp& add_qp(unsigned port_number, const QpOptions& options = {});

  std::uint32_t sync_object(unsigned id);

 private:
  struct OpenPort {
    std::unique_ptr<Port> port;
    std::vector<std::unique_ptr<Qp>> qps;
  };

  Site site_;
  const ChipFacts& chip_;
  const CardParams& card_params_;
  Host host_;
  std::map<std::uint32_t, AddressSpace> spaces_;
  std::map<unsigned, OpenPort> ports_;
};

inline void connect(Qp& a, Qp& b) {
  a.connect(b);
  b.connect(a);
}

}  // namespace hblsim::bench
