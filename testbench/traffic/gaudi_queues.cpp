#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

#include "congestion/choice.h"
#include "sim/config/text.h"
#include "testbench/driver/congestion_control.h"
#include "testbench/traffic/descriptors.h"
#include "testbench/traffic/encoder.h"
#include "testbench/traffic/queues.h"

namespace hblsim::stress {
namespace {

namespace opcode = formats::opcode;
namespace swqe = formats::swqe;

class GaudiQueues : public Queues {
 public:
  GaudiQueues(const Traffic& traffic, Drivers& drivers, OnCqe on_cqe)
      : traffic_(traffic), drivers_(drivers), on_cqe_(std::move(on_cqe)) {
    std::map<std::pair<unsigned, unsigned>, std::set<std::uint32_t>> asids;  // by card and port
    for (const End& end : traffic.ends) asids[{end.card, end.port}].insert(end.options.asid);
    for (const PortPlan& port : traffic.ports) open(port, asids[{port.card, port.number}]);
    connect();
  }

  void prepare(const Phase& phase) override {
    for (const CqPlan& cq : phase.cqs) {
      bench::CqOptions options = cq.options;
      if (cq.asid != 0) options.space = &drivers_[cq.card]->space(cq.asid);
      drivers_[cq.card]->port(cq.port).set_up_cq(cq.number, options);
    }
    if (const auto& doorbell = phase.doorbell) {
      bench::Qp& qp = *qps_[doorbell->end];
      qp.port.doorbell(doorbell->absent_qpn.value_or(qp.qpn), doorbell->pi.value_or(qp.pi()),
                       qp.port.fifo_of(doorbell->asid));
    }
  }

  bool has_room(RingId ring) const override { return qps_[ring.end]->has_room(); }

  void write(RingId ring, const Work& work, std::size_t member, std::uint64_t repeat) override {
    bench::Qp& qp = *qps_[ring.end];
    if (work.split) {
      qp.skip_next();
      return descriptors_.post(work, member, repeat);
    }
    qp.write_next(encoders_[ring.end].next(work, member, repeat), traffic_.ends[ring.end].planted);
  }

  void ring_doorbell(RingId ring) override {
    bench::Qp& qp = *qps_[ring.end];
    if (traffic_.ends[ring.end].member) return;
    if (traffic_.ends[ring.end].planted)
      qp.write_requester_field(formats::requester::kRemotePi, qp.pi());
    if (qp.options.wq_type != formats::wq_type::kRead) qp.ring();
  }

  void free_through(RingId ring, std::uint32_t index) override {
    qps_[ring.end]->free_through(index);
  }

  const std::vector<bench::SeenEvent>& events(PortId port) override {
    return drivers_[port.card]->port(port.port).events;
  }

  std::uint32_t payload_bytes(std::size_t end, std::span<const std::uint8_t> entry) const override {
    const auto code = formats::get<unsigned>(entry, swqe::kOpcode);
    if (code == opcode::kNop || code == opcode::kFetchAdd) return 0;
    // A read sends its own entry, which the endpoint then runs as a write.
    if (code == opcode::kReadRendezvous &&
        traffic_.ends[end].options.wq_type != formats::wq_type::kRead) {
      return static_cast<std::uint32_t>(entry.size());
    }
    const bool narrows = traffic_.chip->chip != Chip::kGaudi2 && code != opcode::kWriteRendezvous &&
                         formats::get(entry, formats::gaudi3::swqe::kDownConvert) != 0;
    return formats::get<std::uint32_t>(entry, swqe::kSize) / (narrows ? 2 : 1);
  }

 private:
  // Each address space has work queues of its own, at the one address that the port knows.
  void open(const PortPlan& plan, const std::set<std::uint32_t>& asids) {
    bench::Driver& owner = *drivers_[plan.card];
    const bench::PortOptions& options = plan.options;
    for (const std::uint32_t asid : asids) {
      bench::AddressSpace& space = owner.space(asid);
      const std::uint64_t page = space.page_bytes(options.wq_memory);
      const std::uint64_t bytes = std::uint64_t{options.rings()} * options.max_entries *
                                  (swqe::kWideBytes + formats::rwqe::kBytes);
      const std::uint64_t frame = options.wq_memory == Memory::kDevice
                                      ? owner.host().take_hbm(bytes, 1 << 20)
                                      : owner.host().take_ram(bytes, page);
      space.map(options.wq_memory, options.wq_address, frame, bytes);
    }

    owner.port(plan.number, options).on_cqe =
        [this, where = PortId{plan.card, plan.number}](const bench::SeenCqe& cqe) {
          // Of the first word's top byte, only the valid and the requester bit may be set.
          const bool valid = (cqe.raw[3] & 0xFE) == 0x80;
          on_cqe_({{cqe.requester, cqe.wqe_index, cqe.tag, cqe.data},
                   where,
                   cqe.cq,
                   cqe.qpn,
                   valid,
                   cqe.overflowed});
        };
  }

  void connect() {
    for (const End& end : traffic_.ends) {
      qps_.push_back(&drivers_[end.card]->add_qp(end.port, end.options));
      encoders_.emplace_back(traffic_.chip->chip, end.options.entries);
    }
    for (std::size_t i = 0; i < qps_.size(); ++i) {
      bench::Qp& qp = *qps_[i];
      qp.requester.trust = traffic_.ends[i].secured ? 1 : 0;
      qp.requester.plain = traffic_.ends[i].plain;
      if (const auto& member = traffic_.ends[i].member) {
        qp.requester.lag_index = member->lag_index;
        qp.requester.last_in_lag = member->last_in_lag;
      }
      qp.connect(*qps_[peer_of(i)]);
      if (traffic_.ends[i].wrong_key) {
        qp.write_requester_field(formats::requester::kRemoteKey, ~qp.requester.remote_key);
      }
      const End& end = traffic_.ends[i];
      if (!end.cc.empty()) blame(fmt::format("QP '{}': cc", end.name), [&] { control(end, qp); });
    }
  }

  void control(const End& end, bench::Qp& qp) {
    if (qp.port.setup.external == 0) {
      throw std::invalid_argument(
          fmt::format("port {} of card {} is internal, and a Gaudi has congestion control only on "
                      "external ports",
                      end.port, end.card));
    }
    qp.write_requester_field(formats::requester::kWindow, congestion::GaudiFlow::kOpenWindow);
    qp.write_requester_field(formats::requester::kCcMode, formats::cc_mode::kMeasured);
    const CardParams& card = drivers_[end.card]->card_params();
    const congestion::Path path{card.port_gbps, end.options.mtu_bytes};
    controls_.try_emplace({end.card, end.port}, qp.port)
        .first->second.add(qp.qpn,
                           {congestion::Choice(end.cc).make(path), path, card.clock_mhz, qp.qpn});
  }

  const Traffic& traffic_;
  Drivers& drivers_;
  OnCqe on_cqe_;
  std::vector<bench::Qp*> qps_;
  std::vector<GaudiEncoder> encoders_;
  std::map<std::pair<unsigned, unsigned>, bench::CongestionControl> controls_;
  Descriptors descriptors_{traffic_, drivers_};
};

}  // namespace

std::unique_ptr<Queues> gaudi_queues(const Traffic& traffic, Drivers& drivers,
                                     Queues::OnCqe on_cqe) {
  return std::make_unique<GaudiQueues>(traffic, drivers, std::move(on_cqe));
}

}  // namespace hblsim::stress
