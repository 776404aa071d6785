#include "sim/next/card_registers.h"

#include "formats/mad.h"
#include "sim/core/register_block.h"

namespace hblsim::next {

namespace regs = hw::regs;

CardRegisters::CardRegisters(unsigned index, const nic::CardServices& card) : card_(card) {
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
    ports_.emplace_back(PortId{index, port}, card, tables_);
  }
}

Port* CardRegisters::port_of(std::uint32_t qpn) {
  const auto found = port_by_qpn_.find(qpn);
  return found == port_by_qpn_.end() ? nullptr : found->second;
}

bool CardRegisters::read(std::uint64_t address, std::span<std::uint8_t> into) {
  const auto is = [&](auto block, auto value) {
    return address - block.at() < sizeof(decltype(value())) &&
           decode_read(block, value(), address, into);
  };
  CardTables& tables = *tables_;
  return is(regs::kCapabilities,
            [&] { return regs::Capabilities{card_.params.next.capabilities()}; }) ||
         is(regs::kQpStatus,
            [&] {
              const Port* const port = port_of(selected_);
              return port != nullptr ? port->status(selected_) : regs::QpStatus{};
            }) ||
         is(regs::kKeyStatus,
            [&] { return regs::KeyStatus{tables.keys.bound_windows(selected_)}; }) ||
         is(regs::kCqStatus, [&] { return tables.cqs.status(selected_); }) ||
         is(regs::kEstablished, [&] {
           if (tables.established.empty()) return regs::Established{};
           const regs::Established first{tables.established.front()};
           tables.established.pop_front();
           return first;
         });
}

bool CardRegisters::write_block(std::uint64_t address, std::span<const std::uint8_t> from) {
  const auto is = [&](auto block, auto apply) {
    return decode_write(block, address, from, [&](const auto& value, unsigned) { apply(value); });
  };
  CardTables& tables = *tables_;
  return is(regs::kQpSetup, [&](const auto& setup) { configure(setup); }) ||
         is(regs::kQpSelect,
            [&](auto select) { selected_ = static_cast<std::uint32_t>(select.qpn); }) ||
         is(regs::kKeyTable, [&](const auto& table) { tables.keys.place(table); }) ||
         is(regs::kKeySetup, [&](const auto& setup) { tables.keys.configure(setup); }) ||
         is(regs::kCqSetup, [&](const auto& setup) { tables.cqs.configure(setup); }) ||
         is(regs::kCqResize, [&](const auto& resize) { tables.cqs.resize(resize); }) ||
         is(regs::kCqLimit, [&](const auto& limit) { tables.cqs.set_limit(limit); }) ||
         is(regs::kMulticastSetup,
            [&](const auto& setup) {
              if (setup.port < ports_.size()) ports_[setup.port].configure(setup);
            }) ||
         is(regs::kReceiveQueueResize,
            [&](const auto& resize) { tables.receive_queues.resize(resize); }) ||
         is(regs::kReceiveQueueSetup,
            [&](const auto& setup) { tables.receive_queues.configure(setup); }) ||
         is(regs::kReceiveQueueLimit,
            [&](const auto& limit) { tables.receive_queues.set_limit(limit); });
}

// A QP stays on the port where it left reset.
void CardRegisters::configure(const regs::QpSetup& setup) {
  const auto qpn = static_cast<std::uint32_t>(setup.qpn);
  if (setup.port >= ports_.size()) return;
  Port* const first = port_by_qpn_.try_emplace(qpn, &ports_[setup.port]).first->second;
  const bool on_each_port =
      qpn == formats::mad::kQpn && setup.type == static_cast<unsigned>(QpType::kUd);
  (on_each_port ? ports_[setup.port] : *first).configure(setup);
  if (static_cast<QpState>(setup.state) == QpState::kReset) port_by_qpn_.erase(qpn);
}

void CardRegisters::store(std::uint64_t address, std::span<const std::uint8_t> data) {
  namespace doorbell = hw::doorbell;
  using doorbell::Kind;
  nic::PortServices& first = ports_.front().services;
  const auto drop = [&](std::string_view why) {
    card_.log.warn("bad doorbell",
                   fmt::format("hbl_{}: a doorbell is dropped: {}", first.id.card, why));
  };
  if (data.size() != 8) return drop("it must be one 8-byte store");

  const auto user =
      static_cast<unsigned>((address - regs::kDoorbellPages) / formats::regs::kUserPageBytes);
  const auto kind = formats::get<Kind>(data, doorbell::kKind);
  const auto number = formats::get<std::uint32_t>(data, doorbell::kNumber);
  const auto index = formats::get<std::uint32_t>(data, doorbell::kIndex);
  const auto named = formats::get<unsigned>(data, doorbell::kPort) - 1;
  Port* const port = kind != Kind::kSend                                     ? nullptr
                     : number == formats::mad::kQpn && named < ports_.size() ? &ports_[named]
                                                                             : port_of(number);
  if (kind <= Kind::kTagOps) {
    nic::PortServices& where = port != nullptr ? port->services : first;
    ++where.counters.doorbells;
    where.tell(&Probe::doorbell, user, data, now());
  }

  if (port != nullptr) {
    port->services.tell(&PathProbe::posted, now());
    nic::FifoEntry entry{.fifo = user, .arrived = now()};
    std::ranges::copy(data, entry.message.begin());
    return port->services.seams.doorbell_fifo.send(entry, now());
  }
  const bool taken = kind == Kind::kReceive || kind == Kind::kTagOps
                         ? tables_->receive_queues.doorbell(user, number, kind, index)
                         : kind != Kind::kSend && kind <= Kind::kSeen &&
                               tables_->cqs.doorbell(user, number, kind, index);
  if (!taken) {
    drop(fmt::format(
        "the process has no object {} for kind {}, or index {} is more than a ring ahead", number,
        static_cast<unsigned>(kind), index));
  }
}

}  // namespace hblsim::next
