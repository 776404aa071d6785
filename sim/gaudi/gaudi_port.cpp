#include "sim/gaudi/gaudi_port.h"

#include <utility>

#include "sim/core/register_block.h"

namespace hblsim::nic {
namespace {

namespace regs = formats::regs;

template <class Context>
void merge(Context& qp, const regs::ContextWrite& write) {
  typename Context::Raw raw = qp.encode();
  for (std::size_t i = 0; i < raw.size(); ++i) {
    raw[i] = static_cast<std::uint8_t>((raw[i] & ~write.mask[i]) | (write.data[i] & write.mask[i]));
  }
  qp = Context::decode(raw);
}

}  // namespace

GaudiPort::GaudiPort(PortId id, const CardServices& card)
    : Port(id, card),
      contexts_(core_),
      cq_writer_(core_),
      completions_(core_),
      back_pressure_(core_),
      congestion_(core_),
      fifos_(core_, congestion_, back_pressure_),
      wqe_fetch_(core_),
      retransmit_(core_),
      retire_(core_, completions_, back_pressure_),
      tx_(core_, mac_, retransmit_, retire_, congestion_),
      rx_(core_, mac_, retransmit_, retire_, completions_, congestion_) {}

bool GaudiPort::write_block(std::uint64_t offset, std::span<const std::uint8_t> data) {
  const auto is = [&](auto block, auto apply) { return decode_write(block, offset, data, apply); };
  const auto into = [](auto& target) {
    return [&target](const auto& value, unsigned) { target = value; };
  };
  const auto configures = [](auto& engine) {
    return [&engine](const auto& value, unsigned) { engine.configure(value); };
  };
  const auto configures_one = [](auto& engine) {
    return [&engine](const auto& value, unsigned index) { engine.configure(index, value); };
  };
  return is(regs::kContextWrite, [&](const auto& write, unsigned) { write_context(write); }) ||
         Port::write_block(offset, data) ||  //
         is(regs::kWqArrays, into(core_.wq_arrays)) ||
         is(regs::kFetchAddResults, into(core_.fetch_add_results)) ||
         is(regs::kBackPressure, configures(back_pressure_)) ||
         is(regs::kCongestionQueue, configures(congestion_)) ||
         is(regs::kCq, configures_one(completions_)) ||  //
         is(regs::kFifo, configures_one(fifos_)) ||
         is(regs::kEncap, [&](regs::Encap encap, unsigned index) {
           encap.header_bytes = std::min<std::uint64_t>(encap.header_bytes, encap.header.size());
           core_.encaps[index] = encap;
         });
}

void GaudiPort::write_context(const regs::ContextWrite& write) {
  const auto qpn = static_cast<std::uint32_t>(write.qpn);
  if (write.responder != 0) {
    return core_.visit_responder(qpn, now(),
                                 [write](ResponderContext& qp, Time) { merge(qp, write); });
  }
  // The visit may have to wait, and a payload could arrive meanwhile.
  RequesterContext after;
  after.valid = true;
  merge(after, write);
  const bool stops =
      !after.valid || (after.cc_mode == formats::cc_mode::kFixedWindow && after.window == 0);
  if (stops) tx_.abort(qpn);
  core_.visit_requester(qpn, now(), [this, qpn, write, stops](RequesterContext& qp, Time at) {
    merge(qp, write);
    if (stops) tx_.abort(qpn);
    if (qp.valid) {
      valid_requesters_.insert(qpn);
    } else {
      valid_requesters_.erase(qpn);
      core_.card.probes.tell(&PathProbe::closed, core_.id, qpn);
    }
    // The write may have opened a window or cleared an error.
    retransmit_.on_ack(qp, qpn, false);
    back_pressure_.update(qp, qpn, at);
    retire_.poke(qp, qpn, at);
    core_.wake(qp, qpn, at);
  });
}

void GaudiPort::store(std::uint64_t offset, std::span<const std::uint8_t> data) {
  using Kind = regs::UserSlot::Kind;
  const regs::UserSlot slot = regs::user_slot(offset);
  if (slot.kind == Kind::kDoorbell) return fifos_.store(slot.number, slot.within, data);
  if (slot.kind == Kind::kCqIndex) return completions_.store(slot.number, slot.within, data);
  core_.warn("store outside the registers",
             "a store at offset {:#x} of a register page hits no register, and is dropped; "
             "regs_offset counts bytes",
             offset % regs::kUserPageBytes);
}

void GaudiPort::describe_waits(std::vector<std::string>& lines) const {
  for (const std::uint32_t qpn : valid_requesters_) {
    const RequesterContext qp = core_.peek_requester(qpn);
    const std::string_view reason = requester::waits_for(qp, core_.rules.ring(qp));
    if (reason.empty()) continue;
    lines.push_back(describe_wait(qpn, qp.local_pi, qp.execution_index, qp.ci, reason));
  }
  for (const std::uint32_t cq : completions_.stalled()) {
    lines.push_back(
        fmt::format("{} CQ {} is full, and waits for its consumer index", core_.name(), cq));
  }
}

std::unique_ptr<Port> GaudiRegisters::make_port(PortId id) {
  auto port = std::make_unique<GaudiPort>(id, card_);
  ports_.push_back(port.get());
  return port;
}

bool GaudiRegisters::takes_stores(std::uint64_t address) const {
  const auto where = port_address(address);
  return where && where->offset - regs::kUserPages < regs::kUserPageCount * regs::kUserPageBytes;
}

void GaudiRegisters::store(std::uint64_t address, std::span<const std::uint8_t> data) {
  if (const auto where = port_address(address)) ports_[where->port]->store(where->offset, data);
}

}  // namespace hblsim::nic
