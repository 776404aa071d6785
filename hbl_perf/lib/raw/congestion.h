#pragma once

#include <map>

#include "congestion/gaudi_flow.h"
#include "hbl_perf/lib/raw/card.h"

namespace hbl {

// A Gaudi port's congestion queue and message FIFO, and the laws of its QPs.
class CongestionControl {
 public:
  CongestionControl(const Card& card, std::uint8_t port, std::uint32_t qps);

  // The QP must be in RTS, with HBLDV_QP_CAP_CONG_CTRL.
  void add(std::uint32_t qpn, const Path& path);
  void remove(std::uint32_t qpn) { flows_.erase(qpn); }
  // Answers the round trips that the NIC has reported.
  void poll();

 private:
  void send_changes(hblsim::congestion::GaudiFlow& flow);

  abi::Generation generation_;
  Handle<ibv_cq> cq_;
  hbldv_query_cq_attr queue_{};
  Handle<hbldv_usr_fifo> fifo_;
  abi::DoorbellFifo messages_;
  std::uint32_t consumed_ = 0;
  std::map<std::uint32_t, hblsim::congestion::GaudiFlow> flows_;
};

}  // namespace hbl
