#include "rtl_model/port/monitor.h"

#include "rtl_model/scoreboard/expect.h"
#include "sim/core/psn.h"
#include "sim/gaudi/responder.h"

namespace hblsim::rtl {

using formats::get;

void Monitor::write_context(const formats::regs::ContextWrite& write) {
  const auto qpn = static_cast<std::uint32_t>(write.qpn);
  if (write.responder != 0) {
    ResponderContext::Raw raw = responders_[qpn].encode();
    for (std::size_t i = 0; i < raw.size(); ++i) {
      raw[i] ^= static_cast<std::uint8_t>((raw[i] ^ write.data[i]) & write.mask[i]);
    }
    responders_[qpn] = ResponderContext::decode(raw);
  } else if (get(write.mask, formats::requester::kDestinationQpn) != 0) {
    const RequesterContext qp = RequesterContext::decode(write.data);
    if (qp.valid) senders_[{qp.route.mac, qp.route.qpn}] = {qpn, qp.next_psn};
  }
}

// Host memory is not read with peek_memory(), whose last resort is a b_transport that may wait.
std::uint64_t Monitor::table_entry(std::uint64_t bus_address) const {
  formats::Bytes<formats::pte::kBytes> entry{};
  if (port_.card.bus.hbm().contains(bus_address)) {
    card_.peek_memory(bus_address, entry);
    return get(entry, {0, 64});
  }
  tlm::tlm_generic_payload access;
  access.set_read();
  access.set_address(bus_address);
  access.set_data_ptr(entry.data());
  access.set_data_length(entry.size());
  if (card_.dma->transport_dbg(access) == entry.size()) return get(entry, {0, 64});
  port_.card.log.note("no debug transport",
                      "the memory gives no debug transport to a page table, so counters and "
                      "probes miss the CQEs that an RTL port writes through it");
  return 0;
}

// With no TLB and no time, and unseen by observers.
std::optional<std::uint64_t> Monitor::translate(std::uint32_t asid, std::uint64_t address) const {
  if (asid == formats::regs::kKernelAsid) return address;
  const AddressSpaces& spaces = port_.card.spaces;
  const formats::PageTableLayout& layout = spaces.layout(address);
  const std::uint64_t spread = layout.spread(address);
  std::uint64_t table = spaces.root(asid, address);
  for (unsigned hop = 0; table != 0; ++hop) {
    const std::uint64_t entry =
        table_entry(table + layout.index(spread, hop) * formats::pte::kBytes);
    const WalkStep step = walk_step(layout, hop, entry);
    if (step.kind == WalkStep::Kind::kPage)
      return step.target + spread % (std::uint64_t{1} << layout.shifts[hop]);
    table = step.kind == WalkStep::Kind::kTable ? step.target : 0;
  }
  return std::nullopt;
}

// A write may hold several entries, or a part of one.
void Monitor::wrote(std::uint64_t bus_address, std::span<const std::uint8_t> data) {
  for (auto& [number, writer] : rings_) {
    formats::Bytes<kEntryBytes>& entry = writer.entry;
    for (std::uint64_t done = 0; writer.enabled() && done < data.size();) {
      const auto slot =
          translate(static_cast<std::uint32_t>(writer.ring.asid), writer.next_address(kEntryBytes));
      if (!slot) break;
      for (; done < data.size() && bus_address + done - *slot < kEntryBytes; ++done) {
        entry[bus_address + done - *slot] = data[done];
        writer.written.set(bus_address + done - *slot);
      }
      if (!writer.written.all()) break;
      writer.written.reset();
      ++writer.pi;
      if (number == kEventQueue) {
        note_event(entry);
      } else {
        ++port_.counters.cqes;
        port_.tell(&Probe::cqe, number, Probe::Raw(entry), now());
      }
    }
  }
}

void Monitor::note_event(std::span<const std::uint8_t> entry) {
  namespace eqe = formats::eqe;
  port_.tell(&Probe::event, entry, now());
  const auto type = get<eqe::Type>(entry, eqe::kType);
  if (type == eqe::Type::kCqError) ++port_.counters.cq_stalls;
  if (type != eqe::Type::kQpError) return;
  port_.explain_error(get<std::uint32_t>(entry, eqe::kSubject),
                      fmt::format("syndrome {:#04x}, from the RTL", get(entry, eqe::kData)));
}

void Monitor::took(const Packet& packet) {
  if (!packet.is_request()) return;
  using responder::Verdict;
  const Verdict verdict = responder::admit(responders_[packet.destination_qpn], packet).verdict;
  if (verdict == Verdict::kExecute) port_.tell(&PathProbe::executed, packet, now());
  if (verdict == Verdict::kDuplicate) ++port_.counters.duplicate_psns;
  if (verdict == Verdict::kNoQp) ++port_.counters.rx_unknown_qp;
  if (verdict == Verdict::kSequenceGap || verdict == Verdict::kStillGap)
    ++port_.counters.out_of_sequence_psns;
}

void Monitor::sent(Packet& packet) {
  if (!packet.is_request()) return;
  const auto found = senders_.find({packet.destination_mac, packet.destination_qpn});
  if (found == senders_.end()) {
    throw Difference{"m_axis_tdata", "a request to the destination of one of the port's QPs",
                     fmt::format("one to QP {} at MAC address {:012x}", packet.destination_qpn,
                                 packet.destination_mac)};
  }
  Sender& sender = found->second;
  packet.source_qpn = sender.qpn;
  packet.journey.resent = psn::before(packet.psn, sender.first_unsent_psn);
  if (!packet.journey.resent) sender.first_unsent_psn = psn::add(packet.psn, 1);
}

}  // namespace hblsim::rtl
