#pragma once

#include <initializer_list>
#include <map>
#include <tuple>

#include "waves/wave_file.h"
#include "waves/waves.h"

namespace hblsim::gaudi {
class QpTable;
}
namespace hblsim::next {
class QpTable;
}
namespace hblsim::nic {
struct PortServices;
}

namespace hblsim::rtl {

// The engines have no wires, so each transaction at a seam or on a card's edge is drawn as a pulse,
// with values that hold until the next.
class ModelSignals : public Probe {
 public:
  ModelSignals(Waves& waves, const CardParams& params) : waves_(waves), params_(params) {}

  void tap(Card& card);

 private:
  struct Value {
    std::string_view name;
    unsigned width;
    std::uint64_t value;
  };
  using Key = std::tuple<unsigned, unsigned, std::string_view, std::string_view>;

  bool on_next() const { return params_.chip->chip == Chip::kNext; }
  void show(PortId where, std::string_view block, std::string_view pulse, Time at,
            std::initializer_list<Value> values);
  void show(PortId where, std::string_view block, std::string_view pulse, Time at,
            const PacketHeader& packet);
  void tap_contexts(gaudi::QpTable& qps);
  void tap_contexts(next::QpTable& qps);
  void tap_patcher(gaudi::QpTable& qps);
  template <class QpTable>
  void tap_rings(QpTable& qps);
  void tap_common(nic::PortServices& port);
  void show_requester(PortId where, std::uint32_t qpn, const auto& qp, Time at, Value pi,
                      Value retries, Value error);

  void register_write(unsigned card, std::uint64_t address, Raw data, Time delay) override;
  void doorbell(PortId where, unsigned fifo, Raw message, Time at) override;
  void descriptor(PortId where, unsigned fifo, Raw message, Time at) override;
  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void received(PortId where, const Packet& packet, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;
  void event(PortId where, Raw entry, Time at) override;

  Waves& waves_;
  const CardParams& params_;
  std::map<Key, std::vector<WaveFile::Signal>> signals_;  // the pulse, then its values
};

}  // namespace hblsim::rtl
