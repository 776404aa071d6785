#include "driver_shim/kernel/accel/register_blocks.h"

#include "formats/sync_manager.h"

namespace hblsim::kernel {
namespace {

namespace regs = formats::regs;

// Gaudi2's ids; those between belong to compute engines.
constexpr unsigned kFirstDoorbellId = 77;
constexpr unsigned kFirstSyncId = 447;

constexpr std::uint64_t kSyncGroupStride = 0x1'0000;
constexpr std::uint64_t kSyncGlobalOffset = 0x1'E000;

}  // namespace

std::vector<RegisterBlock> register_blocks(const Machine& machine) {
  std::vector<RegisterBlock> blocks;
  unsigned id = kFirstDoorbellId;
  const auto add = [&](std::uint64_t chip_address, std::uint32_t bytes,
                       std::uint64_t card_address) {
    const std::uint64_t mmap_offset =
        formats::abi::accel::kBlockMmapBase + id++ * machine.params.host_page_bytes;
    blocks.push_back({chip_address, mmap_offset, bytes, card_address});
  };

  const DriverFacts& facts = machine.facts;
  for (unsigned port = 0; port < regs::kPorts && facts.maps_doorbell_pages; ++port) {
    for (unsigned page = 0; page < regs::kUserPageCount; ++page) {
      const std::uint64_t offset = page * regs::kUserPageBytes;
      add(machine.chip.register_base + formats::sync_manager::user_pages(port) + offset,
          regs::kUserPageBytes, regs::port_window(port) + regs::kUserPages + offset);
    }
  }

  id = kFirstSyncId;
  const auto add_sync = [&](std::uint64_t offset, std::uint32_t bytes) {
    add(machine.chip.register_base + offset, bytes, regs::kSyncWindow + offset);
  };
  const SyncManagers& managers = machine.chip.sync_managers;
  for (unsigned manager = 0; manager < managers.count; ++manager) {
    const std::uint64_t base = managers.offset + manager * managers.stride;
    // The very first group is the driver's own.
    for (unsigned group = manager == 0 ? 1 : 0; group < facts.sync_groups; ++group) {
      add_sync(base + group * kSyncGroupStride, facts.sync_group_bytes);
    }
    if (manager != 0 && facts.sync_groups == 1) add_sync(base + kSyncGlobalOffset, 0x1000);
  }
  return blocks;
}

}  // namespace hblsim::kernel
