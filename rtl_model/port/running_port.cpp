#include "rtl_model/port/running_port.h"

#include <stdexcept>
#include <utility>

namespace hblsim::rtl {
namespace {

// A WQE names a sync object by an offset of 27 bits from the chip's register base.
constexpr std::uint64_t kRegisterSpaceBytes = 1 << 27;

}  // namespace

RunningPort::RunningPort(Harness& harness, nic::Port& port, Monitor& monitor,
                         const hblsim_rtl_plugin& plugin, const hblsim_port_adapter& adapter)
    : port_(port.services),
      monitor_(monitor),
      design_(harness, port, "port", plugin),
      ethernet_(design_, port),
      refusals_([](const std::string& text) { throw std::runtime_error(text); }),
      adapter_(adapter) {
  design_.add(registers_);
  design_.add(memory_);
  design_.add(*this);
  design_.on_rest = [this] {
    if (!memory_.owes_answer() && std::exchange(worked_, false))
      call(&hblsim_port_adapter::at_rest);
  };
  ethernet_.holds_arrivals = [this] { return registers_.writes_answered() < set_up_writes_; };
  ethernet_.on_taken = [this](const Packet& packet) {
    worked_ = true;
    monitor_.took(packet);
  };
  ethernet_.on_sent = [this](Packet& packet) {
    worked_ = true;
    monitor_.sent(packet);
  };
}

// From an event of its own, because the caller may be the adapter's C, or a driver's request.
void RunningPort::refuse(const std::string& what) {
  refusals_.push(fmt::format("{}: the RTL port does not support {}", port_.name(), what), now());
}

hblsim_port_host RunningPort::host_for(RunningPort* self) {
  static constexpr auto kOf = [](void* any) { return static_cast<RunningPort*>(any); };
  return {
      .self = self,
      .write =
          [](void* any, std::uint64_t address, std::uint64_t data) {
            kOf(any)->registers_.write(address, data);
            kOf(any)->design_.wake();
          },
      .read =
          [](void* any, std::uint64_t address, void (*done)(void*, std::uint64_t), void* argument) {
            kOf(any)->registers_.read(address, std::bind_front(done, argument));
            kOf(any)->design_.wake();
          },
      .announce_events =
          [](void* any) { kOf(any)->port_.card.interrupt(kOf(any)->port_.id.port, now()); },
      .report_mmu_fault =
          [](void* any, std::uint32_t asid, std::uint64_t address, int write) {
            kOf(any)->port_.warn("mmu fault", "MMU fault: address {:#x} of ASID {} is not mapped{}",
                                 address, asid, write != 0 ? " for writing" : "");
            kOf(any)->port_.card.record_fault({asid, address});
          },
      .report_counters =
          [](void* any, const hblsim_port_counters* totals) {
            formats::regs::PortCounters& counters = kOf(any)->port_.counters;
            counters.timeouts = totals->timeouts;
            counters.stale_acks = totals->stale_acks;
            counters.context_hits = totals->context_hits;
            counters.context_misses = totals->context_misses;
            counters.tlb_hits = totals->tlb_hits;
            counters.tlb_misses = totals->tlb_misses;
            counters.mmu_faults = totals->mmu_faults;
          },
      .refuse = [](void* any, const char* what) { kOf(any)->refuse(what); },
      .end_interrupt = [](void* any) { kOf(any)->in_interrupt_ = false; }};
}

AxiMemory::Target RunningPort::target() {
  const auto read = [this](std::uint64_t address, std::span<std::uint8_t> into, Done done) {
    worked_ = true;
    port_.card.bus.read(address, into, now(), and_wake(std::move(done)));
  };
  const auto complete = [this](std::uint64_t address, Time sent, Done done) {
    Bus& bus = port_.card.bus;
    if (bus.hbm().contains(address) || is_register(address)) return done(sent);
    bus.pcie().complete_writes(sent, and_wake(std::move(done)));
  };
  return {read, std::bind_front(&RunningPort::write_memory, this), complete};
}

Done RunningPort::and_wake(Done done) {
  return [this, done = std::move(done)](Time at) {
    done(at);
    design_.wake(at - Time{1});
  };
}

bool RunningPort::is_register(std::uint64_t address) const {
  return address - port_.params.chip->register_base < kRegisterSpaceBytes;
}

Time RunningPort::write_memory(std::uint64_t address, std::span<const std::uint8_t> data,
                               Time began) {
  worked_ = true;
  if (!is_register(address)) {
    monitor_.wrote(address, data);
    // PCIe sends its packets as the beats come, while HBM's latency counts from the last.
    Bus& bus = port_.card.bus;
    return bus.write(address, data, bus.hbm().contains(address) ? now() : began);
  }
  const std::uint64_t offset = address - port_.params.chip->register_base;
  SyncObjects& objects = port_.card.sync_objects;
  if (data.size() == 4 && objects.contains(offset)) {
    objects.write({static_cast<std::uint32_t>(offset), formats::get<std::uint32_t>(data, {0, 32})},
                  now());
  } else {
    port_.warn(
        "sync object address",
        "a write of {} bytes at register offset {:#x} is not to a sync object, and is dropped",
        data.size(), offset);
  }
  return now();
}

bool RunningPort::sample() {
  if (pins_.retire_valid.get() != 0) {
    ++port_.counters.wqes;
    port_.tell(&Probe::retired, static_cast<std::uint32_t>(pins_.retire_qpn.get()),
               static_cast<std::uint32_t>(pins_.retire_index.get()), now());
  }
  if (pins_.irq.get() != 0 && !std::exchange(in_interrupt_, true))
    call(&hblsim_port_adapter::interrupt);
  return false;
}

Time RunningPort::next() const {
  return pins_.retire_valid.get() != 0 || (pins_.irq.get() != 0 && !in_interrupt_) ? now() : kNever;
}

}  // namespace hblsim::rtl
