#include "driver_shim/kernel/kernel.h"

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "driver_shim/kernel/check/work_checker.h"
#include "driver_shim/kernel/cm/channel.h"
#include "driver_shim/kernel/cm/manager.h"
#include "driver_shim/kernel/hbl/driver.h"
#include "driver_shim/kernel/next/driver.h"
#include "driver_shim/kernel/uverbs/netlink.h"

namespace hblsim::kernel {
namespace {

namespace regs = formats::regs;

// A card and its two drivers.
struct Slot {
  Slot(Machine& machine, const Site& site, Card& card)
      : board(machine, site, card), compute(board), nodes(site.card) {
    board.link.on_interrupt = [this](unsigned vector) { interrupt(vector); };
  }

  void interrupt(unsigned vector) {
    const auto& wake = board.machine.system.on_registers_changed;
    if (vector < regs::kPorts) rdma->handle_events(vector);
    if (vector == regs::kMmuFaultVector) compute.handle_mmu_fault();
    if (vector == regs::kSyncObjectVector && wake) wake();
  }

  Board board;
  ComputeDevice compute;
  std::unique_ptr<RdmaDriver> rdma;
  NodePaths nodes;
};

constexpr std::uint64_t on_card(std::uint64_t system_address) {
  return system_address & ((std::uint64_t{1} << kCardAddressBits) - 1);
}

}  // namespace

struct Kernel::Parts {
  Parts(Kernel& kernel, const ChipFacts& chip, const Params& params, Log& log,
        const std::filesystem::path& stand_ins)
      : machine{chip, driver_facts(chip.chip), params, log, kernel}, sysfs(stand_ins) {
    if (chip.chip != Chip::kNext) checker.emplace(machine);
  }

  std::unique_ptr<RdmaDriver> make_driver(Slot& slot) {
    if (machine.chip.chip == Chip::kNext)
      return std::make_unique<next::NextDriver>(slot.board, sysfs);
    auto driver = std::make_unique<GaudiDriver>(slot.board, slot.compute, sysfs);
    checker->add_card(*driver);
    return driver;
  }

  std::shared_ptr<File> open_rdma_cm(Call& call) {
    if (!machine.facts.channel_adapter) {
      call.note("no rdma_cm", "a Gaudi has no rdma_cm; for a card that has, give --chip next");
      return nullptr;
    }
    return std::make_shared<cm::Channel>(rdma_cm ? *rdma_cm : rdma_cm.emplace(machine),
                                         call.caller().pid());
  }

  // Null if there is no such card: the address comes from a program.
  CardLink* link_at(std::uint64_t system_address) {
    const std::uint64_t card = system_address >> kCardAddressBits;
    return card < slots.size() ? &slots[card].board.link : nullptr;
  }

  Machine machine;
  Sysfs sysfs;
  std::optional<WorkChecker> checker;  // it knows only Gaudi's rings
  Probe no_checker;
  std::deque<Slot> slots;
  std::optional<cm::Manager> rdma_cm;
};

Kernel::Kernel(const ChipFacts& chip, const Params& params, Log& log,
               const std::filesystem::path& stand_ins) {
  params.validate();
  parts_ = std::make_unique<Parts>(*this, chip, params, log, stand_ins);
}

Kernel::~Kernel() {
  parts_->machine.stopping = true;
  for (Slot& slot : parts_->slots) slot.board.link.unplug();
}

void Kernel::add_card(const Site& site, Card& card) {
  if (site.card != parts_->slots.size()) {
    throw std::invalid_argument(
        fmt::format("card {} was added where {} is next", site.card, parts_->slots.size()));
  }
  Slot& slot = parts_->slots.emplace_back(parts_->machine, site, card);
  slot.rdma = parts_->make_driver(slot);
  parts_->machine.drivers.push_back(slot.rdma.get());
}

void Kernel::describe_cards(const CardParams& params) {
  parts_->machine.nic_clock_mhz = params.clock_mhz;
  parts_->machine.legacy_checks = params.legacy_checks;
}

Probe& Kernel::checker() { return parts_->checker ? *parts_->checker : parts_->no_checker; }

void Kernel::add_fault(CallFault fault) {
  parts_->machine.calls.faults.push_back(std::move(fault));
}

const CallRecord& Kernel::calls() const { return parts_->machine.calls; }

void Kernel::boot(const Topology& topology) {
  parts_->machine.topology = topology;
  simulate(Time{0});  // sockets work only once elaboration has ended
  try {
    for (Slot& slot : parts_->slots) {
      slot.compute.boot();
      slot.rdma->boot();
    }
  } catch (const Refusal& refusal) {
    throw std::runtime_error("cannot load the drivers: " + refusal.reason);
  }
  for (Slot& slot : parts_->slots) parts_->sysfs.add_card(slot.board);
  if (parts_->machine.facts.channel_adapter) parts_->sysfs.add_rdma_cm();
  parts_->sysfs.list_interfaces();
}

const FileTree& Kernel::tree() const { return parts_->sysfs.tree(); }

void Kernel::refresh(std::string_view path) {
  const std::optional<PortId> where = Sysfs::port_at(path);
  if (!where || where->card >= parts_->slots.size() || where->port >= parts_->machine.ports())
    return;
  parts_->sysfs.update_counters(parts_->slots[where->card].board, where->port);
}

int Kernel::open(Process& caller, std::string_view path, int flags, std::shared_ptr<File>& result) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return Call::serve(parts_->machine, caller, name, Syscall::kOpen, [&](Call& call) {
    call.in("{}, flags={:#x}", path, flags);
    result = path == kRdmaCmNode ? parts_->open_rdma_cm(call) : nullptr;
    for (Slot& slot : parts_->slots) {
      const NodePaths& nodes = slot.nodes;
      if (path == nodes.uverbs) result = slot.rdma->open_uverbs(nodes.uverbs);
      if (path == nodes.compute) result = slot.compute.open_compute_node(nodes.compute);
      if (path == nodes.control) result = slot.compute.open_control_node(nodes.control);
    }
    if (!result) answer_with(ENOENT);
  });
}

std::vector<std::uint8_t> Kernel::ask_rdma_netlink(std::span<const std::uint8_t> request) {
  const auto resources = [&](const RdmaDriver& device) {
    std::vector<NetlinkResource> all = device.resources();
    if (parts_->rdma_cm) parts_->rdma_cm->list_resources(device.board().site.card, all);
    return all;
  };
  return answer_rdma_netlink(parts_->machine, tree(), resources, request);
}

int Kernel::memory_fd() const { return parts_->machine.memory.fd(); }

void Kernel::begin_dma_batch(Time until) {
  parts_->machine.memory.pinned().dma().begin_batch(until);
}

void Kernel::end_dma_batch() { parts_->machine.memory.pinned().dma().end_batch(); }

void Kernel::store(std::uint64_t address, std::span<const std::uint8_t> from, Time at) {
  if (CardLink* link = parts_->link_at(address))
    link->store(on_card(address), from, std::max(at - now(), Time{0}));
}

void Kernel::load(std::uint64_t address, std::span<std::uint8_t> into) {
  std::ranges::fill(into, 0);
  if (CardLink* link = parts_->link_at(address)) link->load(on_card(address), into);
}

void Kernel::before_remap(Process& caller, const Remap& remap) {
  parts_->machine.memory.pinned().before_remap(caller, remap);
}

void Kernel::after_remap(Process& caller, const Remap& remap) {
  Machine& machine = parts_->machine;
  machine.memory.pinned().after_remap(caller, remap,
                                      machine.resources.origin(caller, caller.call_stack()));
}

void Kernel::mapped(Process& caller, std::uint64_t address) {
  parts_->machine.resources.mapped(caller, address);
}

void Kernel::unmapped(Process& caller, std::uint64_t address, std::uint64_t bytes,
                      bool was_mapped) {
  parts_->machine.resources.unmapped(caller, address, bytes, was_mapped);
}

void Kernel::inspect_store(Process& caller, const CallStack& stack, std::uint64_t address,
                           std::span<const std::uint8_t> from) {
  if (!parts_->checker || parts_->link_at(address) == nullptr) return;
  parts_->checker->store(parts_->machine.resources.origin(caller, stack),
                         static_cast<unsigned>(address >> kCardAddressBits), on_card(address),
                         from);
}

void Kernel::ended(Process& process, bool by_signal) {
  parts_->machine.resources.ended(process, by_signal);
}

Time Kernel::drain_time() const { return parts_->machine.drain_waits.total(); }

}  // namespace hblsim::kernel
