#include "sim/memory/sync_objects.h"

#include <utility>

#include "formats/queues.h"

namespace hblsim {
namespace {

// Each 64 KiB group starts with its counters; the manager's other registers lie around them.
constexpr std::uint32_t kManagerBytes = 0x2'0000;
constexpr std::uint32_t kGroupBytes = 0x1'0000;
constexpr std::uint32_t kCounterBytes = 0x8000;

}  // namespace

SyncObjects::SyncObjects(const ChipFacts& chip, std::function<void()> on_change)
    : managers_(chip.sync_managers),
      on_change_(std::move(on_change)),
      pending_([this](SyncWrite write) { apply(write); }) {}

bool SyncObjects::contains(std::uint64_t address) const {
  const std::uint64_t offset = address - managers_.offset;
  return address % 4 == 0 && offset / managers_.stride < managers_.count &&
         offset % managers_.stride < kManagerBytes;
}

void SyncObjects::apply(SyncWrite write) {
  namespace word = formats::sync_word;
  constexpr formats::Field kWhole{0, 32};
  const std::span<std::uint8_t> stored = words_.direct(write.address, 4);
  std::uint64_t value = write.word;
  if ((write.address - managers_.offset) % kGroupBytes < kCounterBytes) {
    const std::uint64_t base = get(value, word::kAdd) != 0 ? formats::get(stored, kWhole) : 0;
    value = get(base + value, get(value, word::kLong) != 0 ? word::kLongValue : word::kValue);
  }
  formats::set(stored, kWhole, value);
  on_change_();
}

}  // namespace hblsim
