#include "sim/card_parts.h"

#include <algorithm>
#include <utility>

#include "sim/core/register_block.h"
#include "sim/gaudi/port.h"
#include "sim/next/card_registers.h"

namespace hblsim {
namespace {

namespace regs = formats::regs;

std::unique_ptr<nic::ChipRegisters> chip_registers(unsigned index, const nic::CardServices& card) {
  if (card.params.chip->chip == Chip::kNext)
    return std::make_unique<next::CardRegisters>(index, card);
  return std::make_unique<gaudi::CardRegisters>(index, card);
}

bool in_hbm_window(const ChipFacts& chip, std::uint64_t address, std::size_t bytes) {
  const std::uint64_t offset = address - regs::kHbmWindow;
  return offset < chip.hbm.bytes && bytes <= chip.hbm.bytes - offset;
}

bool write_port_block(nic::Port& port, std::uint64_t offset, std::span<const std::uint8_t> from) {
  return port.stand_in != nullptr ? port.stand_in->write_block(offset, from)
                                  : port.write_block(offset, from);
}

}  // namespace

CardParts::CardParts(unsigned index, const CardParams& params, Log& log, const Probes& probes,
                     Pcie::Host host, std::function<void(unsigned vector)> interrupt)
    : index_(index),
      params_(params),
      bus_(params, std::move(host)),
      spaces_{.chip = params.chip},
      sync_objects_(*params.chip,
                    [this](std::uint32_t address) {
                      announce(address);
                      monitors_.written(address);
                    }),
      monitors_(index, params, log, sync_objects_,
                [this](std::uint64_t address, std::uint32_t word) {
                  const bool taken = chip_->takes_stores(address);
                  if (taken) chip_->store(address, formats::bytes_of(word));
                  return taken;
                }),
      interrupts_([this, raise = std::move(interrupt)](unsigned vector) {
        bus_.pcie().fence([&raise, vector](Time) { raise(vector); });
      }),
      services_{params,
                log,
                probes,
                bus_,
                sync_objects_,
                spaces_,
                [this](unsigned vector, Time sent) {
                  // One cycle more, so that it never overtakes the entry that it announces.
                  interrupts_.push(vector, sent + params_.cycles(1) + params_.pcie.latency +
                                               params_.event_queue.interrupt_latency);
                },
                [this](VirtualAddress where) { record_fault(where); }},
      chip_(chip_registers(index, services_)),
      stores_([this](const PostedStore& store) { deliver(store); }) {
  params.validate();
}

bool CardParts::read(std::uint64_t address, std::span<std::uint8_t> into) {
  if (in_hbm_window(*params_.chip, address, into.size())) {
    bus_.hbm().bytes().read(params_.chip->hbm.base + address - regs::kHbmWindow, into);
    return true;
  }
  if (sync_objects_.contains((address - regs::kSyncWindow) / 4 * 4)) {
    sync_objects_.read(address - regs::kSyncWindow, into);
    return true;
  }
  if (const auto where = port_address(address)) {
    nic::Port& target = port(where->port);
    const regs::PortStatus status{target.mac.link_up() ? 1U : 0U};
    if (decode_read(regs::kPortStatus, status, where->offset, into) ||
        decode_read(regs::kPortCounters, target.services.counters, where->offset, into)) {
      return true;
    }
  } else if (address >= regs::port_window(0) && !chip_->takes_stores(address)) {
    return false;
  }
  if (!decode_read(regs::kFault, fault_, address, into) && !chip_->read(address, into)) {
    last_written_.read(address, into);
  }
  return true;
}

bool CardParts::write(std::uint64_t address, std::span<const std::uint8_t> from, Time at) {
  services_.probes.tell(&Probe::register_write, index_, address, from, at - now());
  if (write_hbm(address, from)) return true;
  const auto where = port_address(address);
  if (chip_->takes_stores(address) || sync_objects_.contains(address - regs::kSyncWindow)) {
    if ((from.size() != 4 && from.size() != 8) || address % from.size() != 0) return false;
    PostedStore store{address, from.size()};
    std::ranges::copy(from, store.data.begin());
    stores_.push(store, at + params_.pcie.latency);
    return true;
  }

  if (write_card_block(address, from)) {
    for (unsigned number = 0; number < regs::kPorts; ++number) {
      if (nic::StandIn* const other = port(number).stand_in) other->write_card_block(address, from);
    }
  } else {
    // As on PCIe, the driver's write does not pass the doorbells posted before it.
    stores_.flush();
    if (!(where ? write_port_block(port(where->port), where->offset, from)
                : chip_->write_block(address, from)))
      return false;
  }
  last_written_.write(address, from);
  return true;
}

bool CardParts::write_hbm(std::uint64_t address, std::span<const std::uint8_t> from) {
  if (!in_hbm_window(*params_.chip, address, from.size())) return false;
  bus_.hbm().bytes().write(params_.chip->hbm.base + address - regs::kHbmWindow, from);
  return true;
}

bool CardParts::write_card_block(std::uint64_t address, std::span<const std::uint8_t> from) {
  const auto is = [&](auto block, auto apply) { return decode_write(block, address, from, apply); };
  const auto set_up = [&](regs::MmuSetup setup, unsigned) {
    spaces_.host_tables =
        setup.host_page_bytes == 4096 ? &formats::kHostTables4K : &formats::kHostTables64K;
  };
  const auto scrub = [&](regs::Scrub range, unsigned) {
    bus_.hbm().bytes().zero(range.address, range.bytes);
  };
  const auto set_roots = [&](regs::PageTableRoots roots, unsigned asid) {
    spaces_.roots[asid] = roots;
  };
  const auto clear_sync = [&](std::uint64_t, unsigned) {
    monitors_.clear();
    sync_objects_.clear();
  };
  return is(regs::kInvalidate, [&](const auto& range, unsigned) { invalidate(range); }) ||
         is(regs::kFault, [&](regs::Fault fault, unsigned) { fault_ = fault; }) ||
         is(regs::kMmuSetup, set_up) || is(regs::kScrub, scrub) ||
         is(regs::kPageTableRoots, set_roots) || is(regs::kClearSyncManagers, clear_sync);
}

void CardParts::invalidate(const regs::Invalidate& range) {
  for (unsigned number = 0; number < regs::kPorts; ++number)
    port(number).services.seams.mmu.send(range, now());
}

void CardParts::deliver(const PostedStore& store) {
  const auto data = std::span(store.data).first(store.size);
  if (chip_->takes_stores(store.address)) return chip_->store(store.address, data);
  for (unsigned offset = 0; offset < data.size(); offset += 4) {
    sync_objects_.write({static_cast<std::uint32_t>(store.address - regs::kSyncWindow + offset),
                         formats::get<std::uint32_t>(data, {8 * offset, 32})},
                        now());
  }
}

// On PCIe the answer to a read does not pass the card's writes, so a program that sees a signal
// also sees the data before it.
void CardParts::announce(std::uint32_t sync_address) {
  const SyncWrite value{sync_address, sync_objects_.word(sync_address)};
  bus_.pcie().after_writes([this, value, due = now() + params_.pcie.latency](Time) {
    if (sync_objects_.is_counter(value.address)) sync_objects_.reveal(value);
    interrupts_.push(regs::kSyncObjectVector, std::max(due, now()));
  });
}

std::vector<std::string> CardParts::waiting_qps() const {
  std::vector<std::string> lines;
  for (unsigned number = 0; number < regs::kPorts; ++number)
    chip_->port(number).describe_waits(lines);
  return lines;
}

void CardParts::record_fault(VirtualAddress where) {
  if (fault_.valid != 0) return;
  fault_ = {1, where.asid, where.address};
  services_.probes.tell(&Probe::mmu_fault, index_, where.asid, where.address);
  services_.interrupt(regs::kMmuFaultVector, now());
}

}  // namespace hblsim
