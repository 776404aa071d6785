// Fixed facts about each chip, shared by the model and the driver.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "formats/gaudi2.h"
#include "formats/gaudi3.h"
#include "formats/next/rings.h"
#include "formats/page_table.h"

namespace hblsim {

enum class Chip : std::uint8_t { kGaudi2, kGaudi3, kNext };

// The packets that a QP may send in one turn, and the most that go without asking for an
// acknowledgement. A Gaudi's driver writes both into each QP context; on `next` they are fixed.
inline constexpr std::uint32_t kBurstPackets = 16;
inline constexpr std::uint32_t kAckIntervalPackets = 8;

struct AddressRange {
  std::uint64_t base;
  std::uint64_t bytes;

  constexpr bool contains(std::uint64_t address) const { return address - base < bytes; }
  constexpr std::uint64_t end() const { return base + bytes; }
};

// Sync manager n's objects start at offset + n * stride from the register base.
struct SyncManagers {
  std::uint32_t offset;
  std::uint32_t stride;
  unsigned count;
};

struct ChipFacts {
  Chip chip;
  std::string_view name;
  std::uint16_t pci_device;
  AddressRange hbm;             // bus addresses; any other bus address is the host's
  AddressRange sram;            // reached without translation
  AddressRange device_virtual;  // translated by the device tables; the rest by the host tables
  formats::PageTableLayout device_tables;
  std::uint64_t register_base;
  SyncManagers sync_managers;
  std::array<std::uint8_t, 4> dscp;  // by priority
};

inline constexpr ChipFacts kGaudi2{
    .chip = Chip::kGaudi2,
    .name = "gaudi2",
    .pci_device = formats::gaudi2::kPciDevice,
    .hbm = {0x1001'0000'0000'0000, std::uint64_t{96} << 30},
    .sram = {0x1000'FFFF'FD00'0000, 48 << 20},
    .device_virtual = {0x1001'0018'0000'0000, 0x1001'C006'0000'0000 - 0x1001'0018'0000'0000},
    .device_tables = formats::kGaudi2DeviceTables,
    .register_base = 0x1000'007F'F800'0000,
    .sync_managers = {formats::gaudi2::sync_object_address(0, 0), 0x20'0000, 4},
    .dscp = {0, 0, 16, 24},
};

inline constexpr ChipFacts kGaudi3{
    .chip = Chip::kGaudi3,
    .name = "gaudi3",
    .pci_device = formats::gaudi3::kPciDevice,
    .hbm = {0x0201'0000'0000'0000, std::uint64_t{128} << 30},
    .sram = {0, 0},
    .device_virtual = {0x0201'0020'0000'0000, 0x0202'0000'0000'0000 - 0x0201'0020'0000'0000},
    .device_tables = formats::kGaudi3DeviceTables,
    .register_base = 0x0300'007F'E000'0000,
    .sync_managers = {formats::gaudi3::sync_object_address(0, 0, 0), 0x40'0000, 8},
    .dscp = {0, 8, 16, 24},
};

// An imagined successor, which no vendor makes. Its memory is Gaudi3's.
inline constexpr ChipFacts kNext = [] {
  ChipFacts facts = kGaudi3;
  facts.chip = Chip::kNext;
  facts.name = "next";
  facts.pci_device = formats::next::kPciDevice;
  facts.dscp = kGaudi2.dscp;
  return facts;
}();

}  // namespace hblsim
