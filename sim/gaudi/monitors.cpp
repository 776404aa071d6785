#include "sim/gaudi/monitors.h"

#include <array>
#include <string_view>
#include <utility>

#include "formats/queues.h"

namespace hblsim::gaudi {
namespace {

using formats::get;
using formats::place;
namespace manager = formats::sync_manager;

struct Mode {
  formats::Field bit;
  std::string_view name;
};
constexpr auto kUnmodelled =
    std::to_array<Mode>({{manager::config::kLongObject, "long_sob (a 60-bit sync object)"},
                         {manager::config::kCompletionQueue, "cq_en (a completion queue)"},
                         {manager::config::kDataConfig, "sm_data_config"},
                         {manager::config::kAutoZero, "auto_zero"}});

}  // namespace

Monitors::Monitors(unsigned card, const CardParams& params, Log& log, SyncObjects& objects,
                   Store store)
    : card_(card), params_(params), log_(log), objects_(objects), store_(std::move(store)) {}

std::uint32_t Monitors::read(Id monitor, Register kind) const {
  return objects_.word(monitor.group + layout_.offset_of(kind, monitor.number));
}

std::string Monitors::name(Id monitor) const {
  const SyncManagers& managers = params_.chip->sync_managers;
  const std::uint32_t offset = monitor.group - managers.offset;
  return fmt::format("hbl_{} sync manager {} group {} monitor {}", card_, offset / managers.stride,
                     offset % managers.stride / layout_.group_bytes, monitor.number);
}

void Monitors::written(std::uint32_t address) {
  const std::uint32_t within = objects_.offset_in_group(address);
  if (within < manager::kObjectsBytes) {
    for (auto each = armed_.begin(); each != armed_.end();) {
      const bool watches = address - each->second.first_object < 4 * manager::kWatchedObjects;
      each = watches && update(each->first, each->second) ? armed_.erase(each) : std::next(each);
    }
    return;
  }
  const Id monitor{address - within, (within - manager::kObjectsBytes) / 4 % layout_.monitors};
  if (within == layout_.offset_of(Register::kArm, monitor.number)) arm(monitor);
  if (within == layout_.offset_of(Register::kStatus, monitor.number) &&
      get(read(monitor, Register::kStatus), manager::status::kArmed) == 0) {
    armed_.erase(monitor);
  }
}

void Monitors::arm(Id monitor) {
  armed_.erase(monitor);
  objects_.show(monitor.group + layout_.offset_of(Register::kStatus, monitor.number), 0);
  const std::uint32_t config = read(monitor, Register::kConfig);
  const std::uint32_t word = read(monitor, Register::kArm);
  const auto refuse = [&](std::string_view what) {
    log_.warn("monitor mode", fmt::format("{} is not armed: {}", name(monitor), what));
  };
  for (const Mode& mode : kUnmodelled) {
    if (get(config, mode.bit) != 0) return refuse(fmt::format("hblsim has no {}", mode.name));
  }
  const std::uint64_t set = get(config, manager::config::kSetHigh) << manager::arm::kSetLow.width |
                            get(word, manager::arm::kSetLow);
  const auto offset = static_cast<std::uint32_t>(4 * manager::kWatchedObjects * set);
  if (offset >= manager::kObjectsBytes) return refuse("its sync objects lie beyond the last one");
  if (monitor.number + get(config, layout_.further_writes) >= layout_.monitors)
    return refuse("its further payloads lie beyond the last monitor");

  Watch watch{monitor.group + offset, static_cast<std::uint32_t>(get(word, manager::arm::kValue)),
              get(word, manager::arm::kEqual) != 0,
              static_cast<unsigned>(get(~word, manager::arm::kIgnored))};
  if (!update(monitor, watch)) armed_.emplace(monitor, watch);
}

bool Monitors::update(Id monitor, Watch& watch) {
  for (unsigned i = 0; i < manager::kWatchedObjects; ++i) {
    const std::uint64_t value =
        get(objects_.word(watch.first_object + 4 * i), formats::sync_word::kValue);
    if (watch.equal ? value == watch.value : value >= watch.value) watch.pending &= ~(1U << i);
  }
  objects_.show(monitor.group + layout_.offset_of(Register::kStatus, monitor.number),
                static_cast<std::uint32_t>(place(manager::status::kArmed, watch.pending != 0) |
                                           place(manager::status::kPending, watch.pending)));
  if (watch.pending == 0) fire(monitor);
  return watch.pending == 0;
}

void Monitors::fire(Id monitor) {
  if (log_.enabled(Topic::kEvent)) log_.print(Topic::kEvent, "{} fires", name(monitor));
  const std::uint64_t further = get(read(monitor, Register::kConfig), layout_.further_writes);
  for (unsigned i = 0; i <= further && monitor.number + i < layout_.monitors; ++i) {
    const Id source{monitor.group, monitor.number + i};
    const std::uint64_t address = std::uint64_t{read(source, Register::kAddressHigh)} << 32 |
                                  read(source, Register::kAddressLow);
    payloads_.push({source, address, read(source, Register::kData)},
                   now() + params_.sync_manager.latency);
  }
}

void Monitors::deliver(const Payload& payload) {
  const std::uint64_t offset = payload.address - params_.chip->register_base;
  if (objects_.contains(offset))
    return objects_.write({static_cast<std::uint32_t>(offset), payload.word}, now());
  const auto address = manager::card_address(offset);
  if (address && offset % 4 == 0 && store_(*address, payload.word)) return;
  log_.warn("monitor address", [&] {
    return fmt::format(
        "{}: address {:#x} is in no sync manager and no port's user page, and hblsim supports no "
        "other target for a payload; the write is dropped",
        name(payload.monitor), payload.address);
  });
}

}  // namespace hblsim::gaudi
