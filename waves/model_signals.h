#pragma once

#include <initializer_list>
#include <map>
#include <tuple>

#include "waves/wave_file.h"
#include "waves/waves.h"

namespace hblsim::nic {
struct PortCore;
}

namespace hblsim::rtl {

// The engines have no wires, so each transaction at a seam or on a card's edge is drawn as a pulse,
// with values that hold until the next.
class ModelSignals : public Probe {
 public:
  ModelSignals(Waves& waves, Time period) : waves_(waves), period_(period) {}

  void tap(Card& card);

 private:
  struct Value {
    std::string_view name;
    unsigned width;
    std::uint64_t value;
  };
  using Key = std::tuple<unsigned, unsigned, std::string_view, std::string_view>;

  void show(PortId where, std::string_view block, std::string_view pulse, Time at,
            std::initializer_list<Value> values);
  void show(PortId where, std::string_view block, std::string_view pulse, Time at,
            const PacketHeader& packet);
  void tap_contexts(nic::PortCore& port);
  void tap_memory_users(nic::PortCore& port);
  void tap_queues(nic::PortCore& port);

  void doorbell(PortId where, unsigned fifo, Raw message, Time at) override;
  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void received(PortId where, const Packet& packet, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;
  void event(PortId where, Raw entry, Time at) override;

  Waves& waves_;
  Time period_;
  std::map<Key, std::vector<WaveFile::Signal>> signals_;  // the pulse, then its values
};

}  // namespace hblsim::rtl
