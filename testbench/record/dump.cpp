#include "testbench/record/dump.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "sim/card.h"
#include "sim/gaudi/port.h"
#include "sim/next/port.h"
#include "sim/probes/wording.h"

namespace hblsim::record {
namespace {

namespace regs = formats::regs;
namespace pte = formats::pte;
using formats::get;

constexpr std::uint32_t kMaxEntries = 8;
constexpr std::size_t kMaxRanges = 64;
constexpr std::size_t kMaxTables = 1 << 16;

std::string size_name(std::uint64_t bytes) {
  return bytes % (1 << 20) == 0 ? fmt::format("{} MiB", bytes >> 20)
                                : fmt::format("{} KiB", bytes >> 10);
}

// In memory order, four bytes to a group.
std::string hex(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 4)
    text += fmt::format(" {:02x}", fmt::join(bytes.subspan(i, 4), ""));
  return text;
}

class Describer {
 public:
  Describer(Card& card, unsigned index, bool with_tlb)
      : card_(card),
        index_(index),
        with_tlb_(with_tlb),
        spaces_(card.core(0).services.card.spaces),
        chip_(*spaces_.chip) {}

  std::string run() {
    for (const auto& [asid, roots] : spaces_.roots) {
      if (roots.host != 0) walk(asid, *spaces_.host_tables, roots.host, 0, 0);
      if (roots.device != 0) walk(asid, chip_.device_tables, roots.device, 0, 0);
    }
    for (unsigned port = 0; port < regs::kPorts; ++port) describe_port(card_.core(port));
    for (const auto& [asid, pages] : pages_) describe_tables(asid, pages);
    return text_;
  }

 private:
  using Pages = std::map<std::uint64_t, Tlb::Page>;

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void walk(std::uint32_t asid, const formats::PageTableLayout& layout, std::uint64_t table,
            unsigned hop, std::uint64_t base) {
    if (++tables_read_ > kMaxTables) return;
    std::vector<std::uint8_t> entries((layout.index(~std::uint64_t{0}, hop) + 1) * pte::kBytes);
    card_.peek_memory(table, entries);
    for (std::uint64_t i = 0; i < entries.size() / pte::kBytes; ++i) {
      const std::uint64_t entry = get(std::span(entries).subspan(i * pte::kBytes), {0, 64});
      const std::uint64_t target = formats::place(pte::kFrame, get(entry, pte::kFrame));
      const std::uint64_t spread = base | i << layout.shifts[hop];
      if (get(entry, pte::kPresent) == 0) continue;
      if (get(entry, pte::kLast) == 0) {
        if (hop + 1 < layout.hops) walk(asid, layout, target, hop + 1, spread);
      } else if (hop + 2 >= layout.hops) {
        const std::uint64_t address = unspread(layout, spread);
        pages_[asid][address] = {address, layout.page_bytes(hop), target,
                                 get(entry, pte::kReadOnly) != 0};
      }
    }
  }

  std::uint64_t unspread(const formats::PageTableLayout& layout, std::uint64_t spread) const {
    if (&layout != &chip_.device_tables) return spread;
    constexpr std::uint64_t kLow48 = (std::uint64_t{1} << 48) - 1;
    const unsigned last = layout.hops - 1;
    return (chip_.device_virtual.base & ~kLow48) +
           ((spread & kLow48) >> layout.shifts[last]) * layout.page_bytes(last);
  }

  // False if the bytes are not mapped. A ring's entry never crosses a page's edge.
  bool read(std::uint64_t asid, std::uint64_t address, std::span<std::uint8_t> into) {
    if (asid != regs::kKernelAsid && !chip_.sram.contains(address)) {
      const auto space = pages_.find(static_cast<std::uint32_t>(asid));
      if (space == pages_.end()) return false;
      const auto after = space->second.upper_bound(address);
      if (after == space->second.begin()) return false;
      const Tlb::Page& page = std::prev(after)->second;
      if (address - page.address >= page.bytes) return false;
      address += page.bus_address - page.address;
    }
    card_.peek_memory(address, into);
    return true;
  }

  std::string entry_at(std::uint64_t asid, std::uint64_t address, std::size_t bytes) {
    std::vector<std::uint8_t> entry(bytes);
    return read(asid, address, entry) ? hex(entry) : " not mapped";
  }

  void describe_port(nic::Port& port) {
    if (port.services.setup.open == 0) return;
    const std::size_t start = text_.size();
    if (auto* gaudi = dynamic_cast<gaudi::Port*>(&port)) describe_queues(gaudi->qps);
    if (auto* next = dynamic_cast<next::Port*>(&port)) describe_queues(next->qps);
    if (text_.size() == start) return;
    text_.insert(start, port.services.name() + '\n');
    if (!with_tlb_) return line("  TLB: it is in the RTL, and --waves shows it");
    for (const auto& [asid, page] : port.mmu.tlb().pages()) {
      line("  TLB: ASID {} {:#018x} -> {:#x}, {}{}", asid, page.address, page.bus_address,
           size_name(page.bytes), page.read_only ? ", read-only" : "");
    }
  }

  // The oldest entries, and those at the transmitter. `show` adds an entry's contents.
  void describe_entries(const RingShape& ring, std::uint32_t pi, std::uint32_t execution_index,
                        std::uint32_t ci, const std::function<void(std::uint32_t index)>& show) {
    const std::uint32_t sent = ring.distance(ci, execution_index);
    std::uint32_t index = ci;
    for (std::uint32_t n = 0; n < std::min(ring.distance(ci, pi), ring.entries);
         ++n, index = ring.next(index)) {
      if (n >= kMaxEntries / 2 &&
          (n < sent || n >= std::max(sent, kMaxEntries / 2) + kMaxEntries / 2))
        continue;
      line("    entry {}{}", index, n < sent ? ", sent" : (n == sent ? ", next to send" : ""));
      show(index);
    }
  }

  void describe_queues(const gaudi::QpTable& qps) {
    const std::size_t start = text_.size();
    for (std::uint32_t qpn = 0; qpn < qps.port.setup.qp_count; ++qpn) {
      describe_requester(qps, qpn);
      describe_responder(qps, qpn);
    }
    if (text_.size() == start) return;
    for (unsigned cq = 0; cq < regs::kCqs; ++cq) {
      regs::Ring ring{};
      card_.peek_registers(regs::port_window(qps.port.id.port) + regs::kCq.at(cq),
                           {reinterpret_cast<std::uint8_t*>(&ring), sizeof ring});
      describe_cq(cq, ring, formats::cqe::kBytes);
    }
  }

  void describe_queues(const next::QpTable& qps) {
    std::set<std::uint32_t> cqs;
    for (const auto& [qpn, progress] : qps.all_progress()) {
      const next::Qp qp = qps.peek(qpn);
      describe_qp(qps, qpn, qp);
      cqs.insert({qp.send_cq, qp.receive_cq});
    }
    for (const auto& [cq, writer] : qps.tables.cqs.rings) {
      if (cqs.contains(cq)) describe_cq(cq, writer.ring, sizeof(next::hw::Cqe));
    }
  }

  void describe_qp(const next::QpTable& qps, std::uint32_t qpn, const next::Qp& qp) {
    constexpr std::array kStates{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    line("  qp {} ({}): to qp {}, ASID {}, send CQ {}, receive CQ {}, MTU {}, expects PSN {}", qpn,
         kStates[static_cast<unsigned>(qp.state)], qp.destination_qpn, qp.asid, qp.send_cq,
         qp.receive_cq, qp.mtu_bytes, qp.expected_psn);
    line("    ring: {} entries, PI {}, sending {}, CI {}", qp.send_entries, qp.pi,
         qp.execution_index, qp.ci);
    line("    PSNs: next {}, oldest unacknowledged {}; retries: {}, and {} for want of a buffer",
         qp.next_psn, qp.oldest_unacked_psn, qp.retries, qp.rnr_retries);
    if (const next::ReceiveQueue* queue = qps.tables.receive_queues.find(qp.receive_queue)) {
      line("    receive queue {}: {} entries, PI {}, CI {}, {} tags", qp.receive_queue,
           queue->setup.entries, queue->pi, queue->ci, queue->tags.size());
    }
    if (qp.ci != qp.pi) line("    waits for {}", qps.waits_for(qp, qpn));
    const next::Rings::Queue queue = qps.queue_of(qp, qpn);
    describe_entries(queue.ring, qp.pi, qp.execution_index, qp.ci, [&](std::uint32_t index) {
      formats::Bytes<sizeof(next::hw::SendWqe)> entry{};
      card_.peek_memory(next::Rings::send_entry(qpn, queue, index), entry);
      line("      {}", kNextWording.wqe(entry));
    });
  }

  void describe_requester(const gaudi::QpTable& qps, std::uint32_t qpn) {
    const RequesterContext qp = qps.peek(qpn);
    if (!qp.valid) return;
    const QueueFacts queue = qps.queue_of(qp);
    line("  qp {} requester{}: to qp {}, ASID {}, CQ {}, WQ type {}, MTU {}, key {:#x}", qpn,
         qp.error ? " (in error)" : "", qp.route.qpn, qp.asid, qp.cq, qp.wq_type, qp.mtu_bytes(),
         qp.remote_key);
    line("    ring: {} entries of {} bytes, PI {}, sending {}, CI {}, remote PI {}, remote CI {}",
         queue.ring.entries, queue.send_entry_bytes(), qp.local_pi, qp.execution_index, qp.ci,
         qp.remote_pi, qp.remote_ci);
    line("    PSNs: next {}, oldest unacknowledged {}, window {}; retries: {} timeouts, {} NAKs",
         qp.next_psn, qp.oldest_unacked_psn,
         qp.cc_mode == formats::cc_mode::kOff ? "none" : std::to_string(qp.window),
         qp.timeout_retries, qp.nak_retries);
    if (const std::string_view reason = requester::waits_for(qp, queue.ring); !reason.empty()) {
      line("    waits for {}", reason);
    }
    const std::uint32_t pi = qp.wq_type == formats::wq_type::kRead ? qp.remote_pi : qp.local_pi;
    describe_entries(queue.ring, pi, qp.execution_index, qp.ci, [&](std::uint32_t index) {
      line("      SWQE{}",
           entry_at(qp.asid, qps.rings.send_entry(qpn, queue, index), queue.send_entry_bytes()));
      line("      RWQE{}",
           entry_at(qp.asid, qps.rings.receive_entry(qpn, queue, index), formats::rwqe::kBytes));
    });
  }

  void describe_responder(const gaudi::QpTable& qps, std::uint32_t qpn) {
    const ResponderContext qp = qps.peek_responder(qpn);
    if (!qp.valid) return;
    constexpr std::array kStates{"open", "closed", "resynchronising", "in error"};
    line("  qp {} responder ({}): to qp {}, ASID {}, CQ {}, key {:#x}, expects PSN {}", qpn,
         kStates[static_cast<unsigned>(qp.state)], qp.route.qpn, qp.asid, qp.cq, qp.local_key,
         qp.expected_psn);
  }

  void describe_cq(unsigned cq, const regs::Ring& ring, std::size_t entry_bytes) {
    if (ring.enabled == 0 || ring.entries == 0) return;
    formats::Bytes<4> word{};
    read(ring.asid, ring.pi_address, word);
    const auto pi = get<std::uint32_t>(word, {0, 32});
    line("  CQ {}: {} entries at {:#x} of ASID {}, PI {} in memory", cq, ring.entries, ring.address,
         ring.asid, pi);
    for (std::uint32_t index = pi - std::min(pi, kMaxEntries / 2); index != pi; ++index) {
      line("    CQE {}{}", index,
           entry_at(ring.asid, ring.address + index % ring.entries * entry_bytes, entry_bytes));
    }
  }

  // Neighbouring pages of one kind share a line.
  void describe_tables(std::uint32_t asid, const Pages& pages) {
    line("hbl_{} page tables of ASID {}", index_, asid);
    std::size_t ranges = 0;
    for (auto first = pages.begin(), end = first; first != pages.end(); first = end) {
      const Tlb::Page& page = first->second;
      std::uint64_t count = 0;
      for (; end != pages.end() && end->first == page.address + count * page.bytes &&
             end->second.bytes == page.bytes && end->second.read_only == page.read_only;
           ++end) {
        ++count;
      }
      if (++ranges > kMaxRanges) continue;
      line("  {:#018x}..{:#018x}: {} x {} of {}, the first at {:#x}{}", page.address,
           page.address + count * page.bytes, count, size_name(page.bytes),
           chip_.hbm.contains(page.bus_address) ? "HBM" : "host memory", page.bus_address,
           page.read_only ? ", read-only" : "");
    }
    if (ranges > kMaxRanges) line("  and {} more ranges", ranges - kMaxRanges);
  }

  Card& card_;
  unsigned index_;
  bool with_tlb_;
  const AddressSpaces& spaces_;
  const ChipFacts& chip_;
  std::map<std::uint32_t, Pages> pages_;
  std::size_t tables_read_ = 0;
  std::string text_;
};

}  // namespace

std::string describe(Card& card, unsigned index, bool with_tlb) {
  return Describer(card, index, with_tlb).run();
}

}  // namespace hblsim::record
