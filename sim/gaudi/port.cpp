#include "sim/gaudi/port.h"

#include <utility>

#include "sim/core/register_block.h"

namespace hblsim::gaudi {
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

bool Port::write_block(std::uint64_t offset, std::span<const std::uint8_t> data) {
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
  const auto set_up_fifo = [&](const regs::Fifo& setup, unsigned fifo) {
    fifos_.configure(fifo, setup);
    descriptor_fifos_.close(fifo);
  };
  return is(regs::kContextWrite, [&](const auto& write, unsigned) { write_context(write); }) ||
         nic::Port::write_block(offset, data) ||  //
         is(regs::kWqArrays, into(qps.rings.arrays)) ||
         is(regs::kFetchAddResults, into(retire_.fetch_add_results)) ||
         is(regs::kBackPressure, configures(back_pressure_)) ||
         is(regs::kBackPressureMargins, configures(back_pressure_)) ||
         is(regs::kCongestionQueue, configures(congestion_)) ||
         is(regs::kCq, configures_one(completions_)) ||  //
         is(regs::kFifo, set_up_fifo) || is(regs::kFifoSize, configures_one(fifos_)) ||
         write_patcher_block(offset, data) ||  //
         is(regs::kEncap, [&](regs::Encap encap, unsigned index) {
           encap.header_bytes = std::min<std::uint64_t>(encap.header_bytes, encap.header.size());
           qps.encaps[index] = encap;
         });
}

bool Port::write_patcher_block(std::uint64_t offset, std::span<const std::uint8_t> data) {
  const auto open = [&](const regs::PatcherFifo& setup, unsigned fifo) {
    descriptor_fifos_.open(fifo, fifos_.setup(fifo), setup);
  };
  const auto set_arrays = [&](const regs::CollectiveWqArrays& range, unsigned kind) {
    qps.rings.collective[kind] = range;
  };
  return services.params.chip->chip == Chip::kGaudi3 &&
         (decode_write(regs::kPatcherFifo, offset, data, open) ||
          decode_write(regs::kCollectiveWqArrays, offset, data, set_arrays));
}

void Port::write_context(const regs::ContextWrite& write) {
  const auto qpn = static_cast<std::uint32_t>(write.qpn);
  if (write.responder != 0) {
    return qps.visit_responder(qpn, now(),
                               [write](ResponderContext& qp, Time) { merge(qp, write); });
  }
  // The visit may have to wait, and a payload could arrive meanwhile.
  RequesterContext after;
  after.valid = true;
  merge(after, write);
  const bool stops =
      !after.valid || (after.cc_mode == formats::cc_mode::kFixedWindow && after.window == 0);
  if (stops) sender_.buffer.abort(qpn);
  qps.visit(qpn, now(), [this, qpn, write, stops](RequesterContext& qp, Time at) {
    merge(qp, write);
    if (stops) sender_.buffer.abort(qpn);
    if (qp.valid) {
      valid_requesters_.insert(qpn);
    } else {
      valid_requesters_.erase(qpn);
      services.tell(&PathProbe::closed, qpn);
    }
    // The write may have opened a window or cleared an error.
    sender_.on_ack(qp, qpn, false);
    sender_.on_answer(qpn);
    back_pressure_.update(qp, qpn, at);
    retire_.poke(qp, qpn, at);
    qps.wake(qp, qpn, at);
  });
}

void Port::store(regs::UserSlot slot, std::span<const std::uint8_t> data) {
  if (stand_in != nullptr) return stand_in->store(slot, data);
  if (slot.kind != regs::UserSlot::Kind::kDoorbell)
    return completions_.store(slot.number, slot.within, data);
  if (descriptor_fifos_.is_open(slot.number)) return descriptor_fifos_.store(slot.number, data);
  fifos_.store(slot.number, slot.within, data);
}

void Port::describe_waits(std::vector<std::string>& lines) const {
  for (const std::uint32_t qpn : valid_requesters_) {
    const RequesterContext qp = qps.peek(qpn);
    const std::string_view reason = requester::waits_for(qp, qps.rules.ring(qp));
    if (reason.empty()) continue;
    lines.push_back(describe_wait(qpn, qp.local_pi, qp.execution_index, qp.ci, reason));
  }
  descriptor_fifos_.describe_waits(lines);
  completions_.describe_waits(services.name(), lines);
}

CardRegisters::CardRegisters(unsigned index, const nic::CardServices& card) {
  for (unsigned port = 0; port < regs::kPorts; ++port)
    ports_.push_back(std::make_unique<Port>(PortId{index, port}, card));
  for (unsigned odd = 1; odd < regs::kPorts; odd += 2)
    ports_[odd]->mac.share_buffer_with(ports_[odd - 1]->mac);
  for (unsigned odd = 1; odd < regs::kPorts && card.params.chip->chip == Chip::kGaudi3; odd += 2)
    patchers_.emplace_back(ports_[odd - 1]->for_patcher(), ports_[odd]->for_patcher());
}

bool CardRegisters::takes_stores(std::uint64_t address) const {
  return regs::user_register(address).has_value();
}

void CardRegisters::store(std::uint64_t address, std::span<const std::uint8_t> data) {
  const auto where = regs::user_register(address);
  if (!where) return;
  Port& port = *ports_[where->port];
  if (where->slot.kind != regs::UserSlot::Kind::kNothing) return port.store(where->slot, data);
  port.services.warn("store outside the registers",
                     "a store at offset {:#x} of a register page hits no register, and is dropped; "
                     "regs_offset counts bytes",
                     address % regs::kUserPageBytes);
}

}  // namespace hblsim::gaudi
