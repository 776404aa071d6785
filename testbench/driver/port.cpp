#include "testbench/driver/port.h"

#include <algorithm>
#include <stdexcept>

#include "formats/patcher.h"

namespace hblsim::bench {
namespace {

namespace regs = formats::regs;
using formats::get;
using formats::place;

constexpr std::uint32_t kMaxDoorbellsInFifo = 63;

std::uint64_t contexts(const PortOptions& options) {
  return options.collective_qps != 0 ? regs::kQps : options.qps;
}

}  // namespace

Port::Port(Host& its_host, AddressSpace& its_space, const ChipFacts& its_chip, const Site& site,
           unsigned its_number, const PortOptions& its_options)
    : host(its_host),
      space(its_space),
      chip(its_chip),
      number(its_number),
      options(its_options),
      setup{.open = 1,
            .external = site.external(number) ? 1U : 0U,
            .mac = port_mac(site.card, number),
            .ipv4 = port_ipv4(site.card, number),
            .advanced = options.advanced ? 1U : 0U,
            .skip_index_checks = options.check_indices ? 0U : 1U,
            .timeout_retry_limit = options.retry_limit,
            .nak_retry_limit = options.retry_limit,
            .requester_contexts = host.take_hbm(contexts(options) * formats::requester::kBytes),
            .responder_contexts = host.take_hbm(contexts(options) * formats::responder::kBytes),
            .qp_count = contexts(options)},
      event_queue_(host) {
  const std::uint64_t send_stride = options.max_entries * formats::swqe::kWideBytes;
  const std::uint64_t receive_stride = options.max_entries * formats::rwqe::kBytes;
  wq_arrays = {options.wq_address, send_stride, options.wq_address + options.rings() * send_stride,
               receive_stride};
  if (options.wq_address == 0) {
    wq_arrays.send_base = space.allocate(options.wq_memory, options.rings() * send_stride);
    wq_arrays.receive_base = space.allocate(options.wq_memory, options.rings() * receive_stride);
  }

  write(regs::kPortSetup, setup);
  write(regs::kWqArrays, wq_arrays);
  if (options.collective_qps != 0) {
    write(regs::kCollectiveWqArrays,
          {formats::patcher::qpn_on(number, kFirstCollectiveQp),
           options.collective_qps,
           {wq_arrays.send_base + options.qps * send_stride, send_stride,
            wq_arrays.receive_base + options.qps * receive_stride, receive_stride}});
  }
  write(regs::kEventQueue, event_queue_.ring());
  set_up_cq(kCq, {.entries = options.cq_entries});
  fifo_of(space.asid());
}

void Port::set_up_cq(unsigned cq, const CqOptions& cq_options) {
  const RingReader reader(host, cq_options.entries, formats::cqe::kBytes);
  regs::Ring ring = reader.ring();
  ring.enabled = cq_options.enabled ? 1 : 0;
  cqs_.insert_or_assign(cq, Cq{reader, cq_options.lag});
  host.watch(ring.pi_address, [this, cq] { read_cqes(cq); });

  if (AddressSpace* const user = cq_options.space) {
    // The index has the first page, and the entries follow.
    const std::uint64_t page = user->page_bytes(Memory::kHost);
    const std::uint64_t bytes = ring.entries * formats::cqe::kBytes;
    user->map(Memory::kHost, cq_options.address, ring.pi_address, page);
    user->map(Memory::kHost, cq_options.address + page, ring.address, bytes);
    user->invalidate(cq_options.address, page + bytes);
    ring = {ring.enabled, user->asid(), cq_options.address + page, ring.entries,
            cq_options.address};
  }
  write(regs::kCq, ring, cq);
}

unsigned Port::fifo_of(std::uint32_t asid) {
  const auto found = std::ranges::find_if(
      fifos_, [&](const DoorbellFifo& fifo) { return fifo.asid == asid && !fifo.congestion; });
  return found != fifos_.end() ? static_cast<unsigned>(found - fifos_.begin())
                               : open_fifo(asid, false);
}

unsigned Port::open_congestion_fifo() { return open_fifo(space.asid(), true); }

unsigned Port::open_fifo(std::uint32_t asid, bool congestion) {
  const auto fifo = static_cast<unsigned>(fifos_.size());
  if (fifo == regs::kFifos) {
    throw std::invalid_argument(
        "a port has FIFOs for at most 30 ASIDs, and congestion control takes one of them");
  }
  const std::uint64_t ci_address = host.take_ram(4);
  fifos_.push_back({.asid = asid, .ci_address = ci_address, .congestion = congestion});
  write(regs::kFifo, {1, congestion ? 1U : 0U, asid, regs::kKernelAsid, ci_address}, fifo);
  host.watch(ci_address, [this, fifo, words = congestion ? 2U : 1U] {
    fifos_[fifo].stored -= std::min(fifos_[fifo].stored, words);
    send_doorbells(fifo);
  });
  return fifo;
}

void Port::read_events() {
  const auto old = static_cast<std::ptrdiff_t>(events.size());
  event_queue_.append_new(events);
  if (std::ranges::none_of(fifos_, &DoorbellFifo::congestion)) return;
  const auto routine = [](const SeenEvent& e) { return e.type == formats::eqe::Type::kCcqEntry; };
  events.erase(std::remove_if(events.begin() + old, events.end(), routine), events.end());
}

std::uint32_t Port::fifo_ci() {
  formats::Bytes<4> word{};
  host.peek(fifos_[kFifo].ci_address, word);
  return get<std::uint32_t>(word, {0, 32});
}

unsigned Port::reserve_fifo() {
  if (fifos_.size() == regs::kFifos) throw std::invalid_argument("a port has at most 30 FIFOs");
  fifos_.push_back({.asid = regs::kKernelAsid});
  return static_cast<unsigned>(fifos_.size() - 1);
}

std::optional<std::uint32_t> Port::ring_of(std::uint32_t qpn) const {
  const std::uint32_t collective = qpn - formats::patcher::qpn_on(number, kFirstCollectiveQp);
  if (collective < options.collective_qps) return options.qps + collective;
  return qpn < options.qps ? std::optional(qpn) : std::nullopt;
}

void Port::store(std::uint64_t offset, std::span<const std::uint8_t> data) {
  const Time at = std::max(cpu_free_at_, now());
  cpu_free_at_ = at + options.store_interval;
  host.write_registers(regs::port_window(number) + offset, data, at - now());
}

void Port::doorbell(std::uint32_t qpn, std::uint32_t pi, unsigned fifo) {
  namespace field = formats::doorbell;
  fifos_.at(fifo).waiting.push(place(field::kPi, pi) | place(field::kQpn, qpn) |
                               place(field::kPort, number));
  send_doorbells(fifo);
}

void Port::send_message(unsigned fifo, std::span<const std::uint8_t> message) {
  for (const formats::Field word : {formats::Field{0, 64}, formats::Field{64, 64}}) {
    fifos_.at(fifo).waiting.push(get(message, word));
  }
  send_doorbells(fifo);
}

void Port::send_doorbells(unsigned fifo) {
  DoorbellFifo& state = fifos_[fifo];
  while (!state.waiting.empty() && state.stored < kMaxDoorbellsInFifo) {
    // A congestion message is two words, and only whole ones leave the FIFO.
    const unsigned offset = state.congestion ? state.stored % 2 * 8 : 0;
    ++state.stored;
    store(regs::fifo_slot(fifo) + offset, formats::bytes_of(state.waiting.pop()));
  }
}

void Port::set_consuming(bool on) {
  consuming_ = on;
  if (!on) return;
  for (const auto& cq : cqs_) consume(cq.first);
}

void Port::consume(unsigned cq) {
  const std::uint32_t ci = cqs_.at(cq).reader.consume();
  if (chip.chip != Chip::kGaudi2) return store(regs::cq_slot(cq), formats::bytes_of(ci));
  store(regs::cq_slot(cq), formats::bytes_of(std::uint64_t{ci} << 32 | cq));
}

void Port::read_cqes(unsigned cq) {
  namespace cqe = formats::cqe;
  Cq& queue = cqs_.at(cq);
  queue.reader.read_new([&](std::uint64_t address) {
    formats::Bytes<cqe::kBytes> raw{};
    host.peek(address, raw);
    auto taken = raw;
    formats::set(taken, cqe::kValid, 0);
    host.poke(address, taken);
    const Completion fields{get<std::uint32_t>(raw, cqe::kQpn), get<bool>(raw, cqe::kRequester),
                            get<std::uint32_t>(raw, cqe::kWqeIndex),
                            get<std::uint32_t>(raw, cqe::kTag),
                            get<std::uint32_t>(raw, cqe::kData)};
    if (on_cqe) on_cqe({fields, raw, now(), cq, queue.reader.overflowed()});
  });
  if (!consuming_) return;
  if (!queue.lag) return consume(cq);
  if (queue.reader.full()) late_reports_.push(cq, now() + *queue.lag);
}

}  // namespace hblsim::bench
