// Decodes what the host writes to a port, for the adapter of the RTL that has its place.
#include "rtl_model/port/whole_port.h"

#include <algorithm>
#include <utility>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/port/context_fields.h"
#include "rtl_model/port/running_port.h"
#include "sim/core/register_block.h"

namespace hblsim::rtl {
namespace {

namespace regs = formats::regs;
using Table = hblsim_port_adapter;
using Raw = Probe::Raw;

// The adapter takes structures by pointer.
template <class T>
auto passed(const T& value) {
  if constexpr (std::is_class_v<T>) {
    return &value;
  } else {
    return value;
  }
}

template <class Context, std::size_t kCount>
Context decoded(const std::array<ContextField<Context>, kCount>& fields, Raw raw) {
  Context qp{};
  for (const auto& [member, bits] : fields) qp.*member = formats::get(raw, bits);
  return qp;
}

hblsim_port_ring decoded(const regs::Ring& ring) {
  return {ring.enabled, ring.asid, ring.address, ring.entries, ring.pi_address};
}

class WholePort final : public Socket, nic::StandIn, Callee<PacketPtr>, Callee<nic::Event> {
 public:
  WholePort(Harness& harness, Card& card, nic::Port& port, const hblsim_rtl_plugin& plugin,
            const Table& adapter)
      : harness_(harness), port_(port), plugin_(plugin), adapter_(adapter), monitor_(card, own_) {
    port.stand_in = this;
    own_.seams.rx.bind(*this);
    own_.seams.event_queue.bind(*this);
    set_up_mmu({});
  }

 private:
  RunningPort& running() {
    if (running_) return *running_;
    running_ = std::make_unique<RunningPort>(harness_, port_, monitor_, plugin_, adapter_);
    for (const auto& step : std::exchange(early_steps_, {})) step();
    return *running_;
  }

  // A driver sets up every port, and most are never used.
  void set_up(auto function, const auto&... args) {
    const auto step = [this, function, args...] {
      running_->call(function, passed(args)...);
      running_->end_set_up();
    };
    running_ ? step() : early_steps_.push_back(step);
  }

  void set_up_mmu(regs::MmuSetup setup) {
    set_up(&Table::set_up_mmu, setup.host_page_bytes, std::uint64_t{own_.params.mmu.tlb_entries});
  }

  void write_card_block(std::uint64_t address, Raw data) override {
    decode_write(regs::kMmuSetup, address, data, [&](auto setup, unsigned) { set_up_mmu(setup); });
    decode_write(regs::kPageTableRoots, address, data, [&](auto roots, unsigned asid) {
      set_up(&Table::set_page_table_roots, asid, roots.host, roots.device);
    });
    decode_write(regs::kInvalidate, address, data, [&](const regs::Invalidate& range, unsigned) {
      if (!running_) return;
      set_up(&Table::invalidate, static_cast<std::uint32_t>(range.asid), range.address,
             range.bytes);
    });
  }

  bool write_block(std::uint64_t offset, Raw data) override {
    const auto is = [&](auto block, auto apply) {
      return decode_write(block, offset, data, apply);
    };
    if (is(regs::kContextWrite, [&](const auto& write, unsigned) { write_context(write); }))
      return true;
    // The model's engines, which have no QP, say whether there is such a block.
    if (!port_.write_block(offset, data)) return false;
    is(regs::kPortSetup, [&](const auto&, unsigned) { set_up_port(own_.setup); });
    is(regs::kWqArrays, [&](const regs::WqArrays& rings, unsigned) {
      set_up(&Table::set_up_work_queues,
             hblsim_port_work_queues{rings.send_base, rings.send_stride, rings.receive_base,
                                     rings.receive_stride});
    });
    is(regs::kEventQueue, [&](const regs::Ring& ring, unsigned) {
      monitor_.set_up_event_queue(ring);
      set_up(&Table::set_up_event_queue, decoded(ring));
    });
    is(regs::kCq, [&](const regs::Ring& ring, unsigned cq) {
      monitor_.set_up_cq(cq, ring);
      set_up(&Table::set_up_cq, cq, decoded(ring));
    });
    is(regs::kFifo, [&](const regs::Fifo& fifo, unsigned number) {
      fifos_.at(number) = fifo;
      set_up(&Table::set_up_fifo, number,
             hblsim_port_fifo{fifo.enabled, fifo.ci_asid, fifo.ci_address});
    });
    is(regs::kEncap, [&](const regs::Encap& encap, unsigned number) {
      hblsim_port_tunnel tunnel{encap.udp_port, encap.ip_protocol,
                                std::min<std::uint64_t>(encap.header_bytes, encap.header.size())};
      std::ranges::copy(encap.header, std::begin(tunnel.header));
      set_up(&Table::set_up_tunnel, number, tunnel);
    });
    return true;
  }

  void set_up_port(const regs::PortSetup& setup) {
    set_up(&Table::set_up_port,
           hblsim_port_setup{
               setup.mac, setup.ipv4, setup.external, setup.skip_index_checks == 0 ? 1U : 0U,
               setup.timeout_retry_limit, setup.nak_retry_limit, setup.requester_contexts,
               setup.responder_contexts, setup.qp_count, own_.params.qp_context.cache_entries,
               own_.params.wqe_fetch.prefetch_entries});
  }

  void write_context(const regs::ContextWrite& write) {
    running();
    monitor_.write_context(write);
    const auto pass = [&](auto function, const auto& fields) {
      set_up(function, static_cast<std::uint32_t>(write.qpn), decoded(fields, write.data),
             decoded(fields, write.mask));
    };
    write.responder != 0 ? pass(&Table::write_responder, kResponderFields)
                         : pass(&Table::write_requester, kRequesterFields);
  }

  // A doorbell, like a report of a CQ's index, is whole with its eighth byte.
  void store(regs::UserSlot slot, Raw data) override {
    const bool doorbell = slot.kind == regs::UserSlot::Kind::kDoorbell;
    if (doorbell && fifos_.at(slot.number).congestion != 0)
      return running().refuse("congestion messages");
    formats::Bytes<8>& words = gathered_[{doorbell, slot.number}];
    const std::size_t within = doorbell ? slot.within % words.size() : slot.within;
    if (within + data.size() > words.size()) return;
    std::ranges::copy(data, words.begin() + within);
    if (within + data.size() < words.size()) return;

    const auto field = [&](formats::Field bits) {
      return formats::get<std::uint32_t>(words, bits);
    };
    if (!doorbell && field({0, 32}) < regs::kCqs) {
      running().call(&Table::cq_consumed, field({0, 32}), field({32, 32}));
    } else if (doorbell && fifos_.at(slot.number).enabled != 0) {
      ++own_.counters.doorbells;
      own_.tell(&Probe::doorbell, slot.number, Raw(words), now());
      own_.tell(&PathProbe::posted, now());
      running().call(&Table::doorbell, slot.number, field(formats::doorbell::kQpn),
                     field(formats::doorbell::kPi));
    } else {
      own_.warn("store to nothing",
                "a store names a FIFO or CQ that is not set up, and is dropped");
    }
  }

  void accept(PacketPtr packet, Time at) override { running().deliver(std::move(packet), at); }
  // The MAC's news of the link.
  void accept(nic::Event event, Time /*at*/) override {
    running().call(&Table::link_changed, static_cast<int>(event.data));
  }

  Harness& harness_;
  nic::Port& port_;
  nic::PortServices& own_ = port_.services;
  const hblsim_rtl_plugin& plugin_;
  const Table& adapter_;
  Monitor monitor_;
  std::array<regs::Fifo, regs::kFifos> fifos_{};
  std::map<std::pair<bool, unsigned>, formats::Bytes<8>> gathered_;
  std::vector<std::function<void()>> early_steps_;
  std::unique_ptr<RunningPort> running_;
};

}  // namespace

void check_port(Instance& rtl) {
  const Stall none;
  [[maybe_unused]] const Design::Pins clock{rtl};
  [[maybe_unused]] const AxiLiteMaster registers(rtl, none);
  [[maybe_unused]] const AxiMemory memory(rtl, none);
  [[maybe_unused]] const StreamPins streams(rtl, none);
  [[maybe_unused]] const RunningPort::Pins pins{rtl};
}

std::unique_ptr<Socket> install_port(Harness& harness, Card& card, unsigned port,
                                     const hblsim_rtl_plugin& plugin, const Table& adapter) {
  return std::make_unique<WholePort>(harness, card, card.core(port), plugin, adapter);
}

}  // namespace hblsim::rtl
