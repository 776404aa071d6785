#include "sim/next/keys.h"

namespace hblsim::next {
namespace {

constexpr unsigned kCacheWays = 4;
constexpr std::uint64_t index_of(std::uint64_t key) { return key >> 8; }

}  // namespace

Keys::Keys(const nic::CardServices& card)
    : card_(card), cache_(card.params.next.key_cache_entries, kCacheWays) {}

void Keys::configure(const hw::regs::KeySetup& setup) {
  const std::uint64_t index = index_of(setup.key);
  if (index >= table_.entries) return;
  card_.bus.hbm().bytes().write(entry_address(index), formats::bytes_of(setup));
  if (hw::regs::KeySetup* cached = cache_.find({index})) *cached = setup;
}

std::optional<VirtualAddress> Keys::check(const Access& access, Time& at,
                                          formats::regs::PortCounters& counters) {
  at += card_.params.cycles(card_.params.next.key_hit_cycles);
  const std::uint64_t index = index_of(access.key);
  if (index >= table_.entries) return std::nullopt;

  const hw::regs::KeySetup* region = cache_.find({index});
  ++(region != nullptr ? counters.key_hits : counters.key_misses);
  if (region == nullptr) {
    hw::regs::KeySetup read{};
    card_.bus.hbm().bytes().read(entry_address(index),
                                 {reinterpret_cast<std::uint8_t*>(&read), sizeof read});
    at = card_.bus.hbm().access(hw::regs::kKeyEntryBytes, at);
    region = &cache_.insert({index}, read);
  }

  const std::uint64_t offset = access.address - region->start;
  if (region->valid == 0 || region->key != access.key || region->asid != access.asid ||
      (region->access & access.rights) != access.rights || offset > region->bytes ||
      access.bytes > region->bytes - offset) {
    return std::nullopt;
  }
  return VirtualAddress{access.asid, region->address + offset};
}

}  // namespace hblsim::next
