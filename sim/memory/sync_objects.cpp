#include "sim/memory/sync_objects.h"

#include <utility>

#include "formats/queues.h"

namespace hblsim {
namespace {

namespace manager = formats::sync_manager;

constexpr std::uint32_t kManagerBytes = 0x2'0000;

}  // namespace

SyncObjects::SyncObjects(const ChipFacts& chip, std::function<void(std::uint32_t)> on_write)
    : managers_(chip.sync_managers),
      layout_(chip.chip == Chip::kGaudi2 ? manager::kGaudi2 : manager::kGaudi3),
      on_write_(std::move(on_write)),
      pending_([this](SyncWrite write) { apply(write); }) {}

bool SyncObjects::contains(std::uint64_t address) const {
  const std::uint64_t offset = address - managers_.offset;
  return address % 4 == 0 && offset / managers_.stride < managers_.count &&
         offset % managers_.stride < kManagerBytes;
}

std::uint32_t SyncObjects::word(std::uint32_t address) const {
  formats::Bytes<4> bytes{};
  words_.read(address, bytes);
  return formats::get<std::uint32_t>(bytes, {0, 32});
}

void SyncObjects::clear() {
  pending_.clear();
  words_ = {};
  revealed_ = {};
}

void SyncObjects::apply(SyncWrite write) {
  namespace field = formats::sync_word;
  std::uint64_t value = write.word;
  if (is_counter(write.address)) {
    const std::uint64_t base = get(value, field::kAdd) != 0 ? word(write.address) : 0;
    value = get(base + value, get(value, field::kLong) != 0 ? field::kLongValue : field::kValue);
  }
  show(write.address, static_cast<std::uint32_t>(value));
  on_write_(write.address);
}

}  // namespace hblsim
