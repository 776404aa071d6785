#include "driver_shim/kernel/hbl/port.h"

#include <algorithm>

#include "driver_shim/kernel/hbl/driver.h"
#include "formats/patcher.h"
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
  for (unsigned array = 0; array < kWqArrays; ++array) {
    const hbl::WqArray& shape = config.wqs[array];
    if (is_empty(shape)) continue;
    const bool wide = shape.swq_granularity == hbl::Granularity::k64Bytes;
    wqs_[array] = std::make_unique<Wqs>(board, space, device.wq_pool(), shape,
                                        wide ? formats::swqe::kWideBytes : formats::swqe::kBytes);
  }
  for (unsigned array = 0; array < kWqArrays; ++array) {
    if (wqs_[array]) write_wq_registers(array);
  }
  if (config.fetch_add_results)
    registers().write(regs::kFetchAddResults, *config.fetch_add_results);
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
  for (const unsigned array : {hbl::wq_array::kScaleUp, hbl::wq_array::kScaleOut}) {
    if (wqs_[array]) registers().write(regs::kCollectiveWqArrays, {}, array - 1);
  }
  if (config_.fetch_add_results) registers().write(regs::kFetchAddResults, {});
  registers().write(regs::kBackPressure, {});
  registers().write(regs::kPortSetup, idle_port_setup(device_.board(), index_));
}

std::string Port::name() const { return device_.board().port_name(index_); }

bool Port::external() const { return device_.board().site.external(index_); }

CardLink::Window Port::registers() const { return device_.board().link.port(index_); }

const DriverFacts& Port::facts() const { return device_.machine().facts; }

bool Port::is_plain() const {
  return facts().plain_ports && !config_.advanced && !device_.machine().legacy_checks;
}

std::uint32_t Port::first_qpn(unsigned array) const {
  if (array == hbl::wq_array::kGeneric) return facts().qp_numbers.of(index_).first - 1;
  return formats::patcher::qpn_on(index_, facts().collective_ids(array).first);
}

unsigned Port::wq_array_of(std::uint32_t qpn) const {
  for (const unsigned array : {hbl::wq_array::kScaleUp, hbl::wq_array::kScaleOut}) {
    if (qpn - first_qpn(array) < facts().collective_ids(array).count) return array;
  }
  return hbl::wq_array::kGeneric;
}

void Port::write_wq_registers(unsigned array) const {
  const auto& [send, receive] = *wqs_[array];
  regs::WqArrays arrays{send.base(), send.stride(), receive.base(), receive.stride()};
  if (array != hbl::wq_array::kGeneric) {
    const std::uint32_t count =
        std::min(config_.wqs[array].max_num_of_wqs, facts().collective_ids(array).count);
    return registers().write(regs::kCollectiveWqArrays, {first_qpn(array), count, arrays},
                             array - 1);
  }
  // The card counts from QP 0, and the arrays from the port's first number.
  arrays.send_base -= first_qpn(array) * send.stride();
  arrays.receive_base -= first_qpn(array) * receive.stride();
  registers().write(regs::kWqArrays, arrays);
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
  if (!wqs_[hbl::wq_array::kGeneric]) {
    refuse(EPERM, "{} was set up with no work queues; give set_port_ex a max_num_of_wqs", name());
  }
  const IdRange numbers = facts().qp_numbers.of(index_);
  const std::uint32_t limit =
      std::min(config_.wqs[hbl::wq_array::kGeneric].max_num_of_wqs - 1, numbers.count);
  if (qp_numbers_.next() - numbers.first >= limit) {
    const auto draining =
        std::ranges::count_if(qps_, [](const auto& qp) { return qp.second->owner() == nullptr; });
    refuse(EBUSY, "{} has all its QP numbers, {} to {}, in use, and {} of them still drain", name(),
           numbers.first, numbers.first + limit - 1, draining);
  }
  const std::uint32_t number = qp_numbers_.take();
  return *(qps_[number] = std::make_unique<HardwareQp>(*this, number, wq_type, wide, owner));
}

HardwareQp& Port::take_collective_qp(CollectiveIds& ids, std::uint32_t qpn, unsigned wq_type,
                                     bool wide, Qp& owner) {
  const unsigned array = wq_array_of(qpn);
  // Checked first, since a refusal must not use the reservation up.
  if (array != hbl::wq_array::kGeneric &&
      (!wqs_[array] || qpn - first_qpn(array) >= config_.wqs[array].max_num_of_wqs)) {
    refuse(EPERM,
           "{} has no WQ for qp_num_hint {}; give set_port_ex at least {} in wq_arr_attr[{}], the "
           "{} array",
           name(), qpn, qpn - first_qpn(array) + 1, array, wq_array_name(array));
  }
  Cleanup reservation = ids.take(ib_port(), qpn);
  HardwareQp& qp = *(qps_[qpn] = std::make_unique<HardwareQp>(*this, qpn, wq_type, wide, owner));
  qp.reservation = std::move(reservation);
  return qp;
}

void Port::make_rings(HardwareQp& qp) {
  const unsigned array = wq_array_of(qp.number());
  const std::uint32_t place = qp.number() - first_qpn(array);
  qp.send_ring = wqs_[array]->send.make_ring(place);
  qp.receive_ring = wqs_[array]->receive.make_ring(place);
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
  if (wq_array_of(number) == hbl::wq_array::kGeneric) qp_numbers_.give_back(number);
}

}  // namespace hblsim::kernel
