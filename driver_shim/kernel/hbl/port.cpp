#include "driver_shim/kernel/hbl/port.h"

#include <algorithm>

#include "driver_shim/kernel/hbl/driver.h"
#include "formats/wqe.h"

namespace hblsim::kernel {

namespace hbl = formats::abi::hbl;
namespace regs = formats::regs;

regs::PortSetup idle_port_setup(const Board& board, unsigned index) {
  const Site& site = board.site;
  return {.open = board.is_open(index),
          .external = site.external(index),
          .mac = port_mac(site.card, index),
          .ipv4 = site.external(index) ? port_ipv4(site.card, index) : 0,
          .requester_contexts = board.requester_contexts(index),
          .responder_contexts = board.responder_contexts(index),
          .qp_count = board.machine.facts.qps};
}

Port::Port(GaudiDriver& device, AddressSpace& space, unsigned index, const PortConfig& config)
    : device_(device), index_(index), asid_(space.asid()), config_(config) {
  Board& board = device.board();
  if (config.wqs.max_num_of_wqs != 0 && config.wqs.max_num_of_wqes_in_wq != 0) {
    const bool wide = config.wqs.swq_granularity == hbl::Granularity::k64Bytes;
    send_wqs_.emplace(board, space, device.wq_pool(), config.wqs,
                      wide ? formats::swqe::kWideBytes : formats::swqe::kBytes);
    receive_wqs_.emplace(board, space, device.wq_pool(), config.wqs, formats::rwqe::kBytes);
    // The card counts from QP 0, and the arrays from the port's first number.
    const std::uint64_t skipped = facts().qp_numbers.of(index).first - 1;
    const auto base = [&](const WqArray& wqs) { return wqs.base() - skipped * wqs.stride(); };
    registers().write(regs::kWqArrays, {base(*send_wqs_), send_wqs_->stride(), base(*receive_wqs_),
                                        receive_wqs_->stride()});
  }
  device.macro_of(index).back_pressure_addresses_in_use += config.back_pressure_addresses();

  regs::PortSetup setup = idle_port_setup(board, index);
  setup.advanced = config.advanced;
  setup.skip_index_checks = has_back_pressure();
  if (config.adaptive_timeout) {
    setup.timeout_retry_limit = kAdaptiveRetries;
    setup.nak_retry_limit = kAdaptiveRetries;
  }
  registers().write(regs::kPortSetup, setup);

  if (const auto id = default_encap_id()) {
    regs::Encap tunnel{.source_ipv4 = setup.ipv4, .udp_port = 8224, .header_bytes = 32};
    tunnel.header.fill(0xA5);
    registers().write(regs::kEncap, tunnel, *id);
  }
}

Port::~Port() {
  qps_.clear();
  device_.macro_of(index_).back_pressure_addresses_in_use -= config_.back_pressure_addresses();
  registers().write(regs::kWqArrays, {});
  registers().write(regs::kBackPressure, {});
  registers().write(regs::kPortSetup, idle_port_setup(device_.board(), index_));
}

std::string Port::name() const { return device_.board().port_name(index_); }

bool Port::external() const { return device_.board().site.external(index_); }

CardLink::Window Port::registers() const { return device_.board().link.port(index_); }

const DriverFacts& Port::facts() const { return device_.machine().facts; }

std::uint32_t Port::wq_place(std::uint32_t qpn) const {
  return qpn - facts().qp_numbers.of(index_).first + 1;
}

std::optional<unsigned> Port::default_encap_id() const {
  if (!external() || !facts().tunnels_external_ports) return std::nullopt;
  return facts().encap_numbers.of(index_).last() + 1;
}

Port::UserRegister Port::user_register(std::uint64_t address) const {
  const auto offset = static_cast<std::uint32_t>(address % regs::kUserPageBytes);
  return {{Mapping::Kind::kRegisters, system_address(device_.board().site.card, address - offset)},
          offset};
}

Port::UserRegister Port::fifo_register(unsigned hardware_fifo) const {
  return user_register(facts().own_user_pages
                           ? regs::fifo_page(index_, hardware_fifo)
                           : regs::port_window(index_) + regs::fifo_slot(hardware_fifo));
}

Port::UserRegister Port::cq_register(unsigned cq) const {
  return user_register(facts().own_user_pages ? regs::cq_page(index_, cq)
                                              : regs::port_window(index_) + regs::cq_slot(cq));
}

Cleanup Port::take_fifo_space(std::uint32_t bytes) {
  std::uint32_t& in_use = device_.macro_of(index_).fifo_bytes_in_use;
  const std::uint32_t all = facts().macro_fifo_bytes;
  if (bytes > all - in_use) {
    refuse(ENOMEM,
           "the FIFO needs {} bytes, and {} and {} have {} left of the {} that they share; destroy "
           "one of their FIFOs",
           bytes, name(), device_.board().port_name(index_ ^ 1), all - in_use, all);
  }
  in_use += bytes;
  return Cleanup([&in_use, bytes] { in_use -= bytes; });
}

std::shared_ptr<HardwareCq> Port::take_cq() {
  const IdRange numbers = facts().cq_numbers.of(index_);
  for (unsigned number = numbers.first; numbers.contains(number); ++number) {
    if (!cqs_[number].expired()) continue;
    auto cq = std::make_shared<HardwareCq>();
    cq->number = number;
    cqs_[number] = cq;
    return cq;
  }
  refuse(EBUSY, "{} has all its {} CQs in use; a destroyed CQ counts until its QPs have drained",
         name(), numbers.count);
}

std::shared_ptr<HardwareCq> Port::live_cq(unsigned number) const {
  auto cq = number < cqs_.size() ? cqs_[number].lock() : nullptr;
  return cq && cq->owner != nullptr ? cq : nullptr;
}

HardwareQp& Port::take_qp(unsigned wq_type, bool wide, Qp& owner) {
  if (!send_wqs_) {
    refuse(EPERM, "{} was set up with no work queues; give set_port_ex a max_num_of_wqs", name());
  }
  const IdRange numbers = facts().qp_numbers.of(index_);
  const std::uint32_t limit = std::min(config_.wqs.max_num_of_wqs - 1, numbers.count);
  if (wq_place(qp_numbers_.next()) > limit) {
    const auto draining =
        std::ranges::count_if(qps_, [](const auto& qp) { return qp.second->owner() == nullptr; });
    refuse(EBUSY, "{} has all its QP numbers, {} to {}, in use, and {} of them still drain", name(),
           numbers.first, numbers.first + limit - 1, draining);
  }
  const std::uint32_t number = qp_numbers_.take();
  return *(qps_[number] = std::make_unique<HardwareQp>(*this, number, wq_type, wide, owner));
}

void Port::make_rings(HardwareQp& qp) {
  qp.send_ring = send_wqs_->make_ring(wq_place(qp.number()));
  qp.receive_ring = receive_wqs_->make_ring(wq_place(qp.number()));
}

void Port::fit_back_pressure_to(std::uint32_t entries) {
  if (!has_back_pressure()) return;
  regs::BackPressure setting{};
  if (facts().macro_back_pressure) {
    registers().write(regs::kBackPressureMargins, {4, 8});
  } else {
    smallest_ring_ = std::min(smallest_ring_, entries);
    setting = {smallest_ring_ - 24, smallest_ring_ - 26};
  }
  std::ranges::copy(config_.back_pressure, setting.addresses.begin());
  registers().write(regs::kBackPressure, setting);
}

void Port::release(HardwareQp& qp) {
  qp.release_owner();
  if (qp.requester() && !device_.machine().stopping) return device_.drain(*this, qp.number());
  free_qp(qp.number());
}

void Port::free_qp(std::uint32_t number) {
  qps_.erase(number);
  qp_numbers_.give_back(number);
}

}  // namespace hblsim::kernel
