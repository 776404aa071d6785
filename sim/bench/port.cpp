#include "sim/bench/port.h"

#include <algorithm>

namespace hblsim::bench {
namespace {

namespace regs = formats::regs;
using formats::get;
using formats::place;

constexpr std::uint32_t kEventEntries = 1 << 18;
constexpr std::uint32_t kMaxDoorbellsInFifo = 63;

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
            .timeout_retry_limit = options.retry_limit,
            .nak_retry_limit = options.retry_limit,
            .requester_contexts = host.take_hbm(options.qps * formats::requester::kBytes),
            .responder_contexts = host.take_hbm(options.qps * formats::responder::kBytes),
            .qp_count = options.qps},
      cq_(make_ring(options.cq_entries)),
      event_queue_(make_ring(kEventEntries)),
      fifo_ci_address_(host.take_ram(4)) {
  const std::uint64_t send_stride = options.max_entries * formats::swqe::kWideBytes;
  const std::uint64_t receive_stride = options.max_entries * formats::rwqe::kBytes;
  wq_arrays = {space.allocate(options.wq_memory, options.qps * send_stride), send_stride,
               space.allocate(options.wq_memory, options.qps * receive_stride), receive_stride};

  write(regs::kPortSetup, setup);
  write(regs::kWqArrays, wq_arrays);
  write(regs::kEventQueue, event_queue_);
  write(regs::kCq, cq_, kCq);
  write(regs::kFifo, {1, 0, space.asid(), regs::kKernelAsid, fifo_ci_address_}, kFifo);
  host.watch(cq_.pi_address, [this] { read_cqes(); });
  host.watch(fifo_ci_address_, [this] {
    doorbells_in_fifo_ -= std::min(doorbells_in_fifo_, 1U);
    send_doorbells();
  });
}

regs::Ring Port::make_ring(std::uint32_t entries) {
  return {1, regs::kKernelAsid, host.take_ram(entries * formats::cqe::kBytes), entries,
          host.take_ram(4)};
}

std::uint32_t Port::read_word(std::uint64_t bus_address) {
  formats::Bytes<4> word{};
  host.peek(bus_address, word);
  return get<std::uint32_t>(word, {0, 32});
}

std::uint32_t Port::fifo_ci() { return read_word(fifo_ci_address_); }

void Port::store(std::uint64_t offset, std::span<const std::uint8_t> data) {
  const Time at = std::max(cpu_free_at_, now());
  cpu_free_at_ = at + options.store_interval;
  host.write_registers(regs::port_window(number) + offset, data, at - now());
}

void Port::doorbell(std::uint32_t qpn, std::uint32_t pi) {
  namespace field = formats::doorbell;
  doorbells_.push(place(field::kPi, pi) | place(field::kQpn, qpn) | place(field::kPort, number));
  send_doorbells();
}

void Port::send_doorbells() {
  while (!doorbells_.empty() && doorbells_in_fifo_ < kMaxDoorbellsInFifo) {
    ++doorbells_in_fifo_;
    store(regs::fifo_slot(kFifo), formats::bytes_of(doorbells_.pop()));
  }
}

void Port::set_consuming(bool on) {
  consuming_ = on;
  if (on) consume();
}

void Port::consume() {
  if (chip.chip != Chip::kGaudi2) return store(regs::cq_slot(kCq), formats::bytes_of(cqes_read_));
  store(regs::cq_slot(kCq), formats::bytes_of(std::uint64_t{cqes_read_} << 32 | kCq));
}

void Port::read_cqes() {
  namespace cqe = formats::cqe;
  while (cqes_read_ != read_word(cq_.pi_address)) {
    formats::Bytes<cqe::kBytes> raw{};
    host.peek(cq_.address + cqes_read_++ % cq_.entries * cqe::kBytes, raw);
    const Completion fields{get<std::uint32_t>(raw, cqe::kQpn), get<bool>(raw, cqe::kRequester),
                            get<std::uint32_t>(raw, cqe::kWqeIndex),
                            get<std::uint32_t>(raw, cqe::kTag),
                            get<std::uint32_t>(raw, cqe::kData)};
    if (on_cqe) on_cqe({fields, raw, now()});
  }
  if (consuming_) consume();
}

void Port::read_events() {
  namespace eqe = formats::eqe;
  while (events.size() != read_word(event_queue_.pi_address)) {
    formats::Bytes<eqe::kBytes> raw{};
    host.peek(event_queue_.address + events.size() % kEventEntries * eqe::kBytes, raw);
    events.push_back({get<eqe::Type>(raw, eqe::kType), get<std::uint32_t>(raw, eqe::kSubject),
                      get<std::uint32_t>(raw, eqe::kData), raw, now()});
  }
}

}  // namespace hblsim::bench
