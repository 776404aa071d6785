#include "sim/next/keys.h"

namespace hblsim::next {
namespace {

namespace kind = hw::regs::key_kind;
namespace right = hw::regs::access;

constexpr unsigned kCacheWays = 4;
constexpr std::uint64_t index_of(std::uint64_t key) { return key >> 8; }

}  // namespace

Keys::Keys(const nic::CardServices& card)
    : card_(card), cache_(card.params.next.key_cache_entries, kCacheWays) {}

Keys::Entry Keys::peek(std::uint64_t key) const {
  Entry entry{};
  if (index_of(key) < table_.entries) {
    card_.bus.hbm().bytes().read(entry_address(index_of(key)),
                                 {reinterpret_cast<std::uint8_t*>(&entry), sizeof entry});
  }
  return entry;
}

void Keys::store(const Entry& entry) {
  const std::uint64_t index = index_of(entry.key);
  if (index >= table_.entries) return;
  card_.bus.hbm().bytes().write(entry_address(index), formats::bytes_of(entry));
  if (Entry* cached = cache_.find({index})) *cached = entry;
}

Keys::Entry Keys::look_up(std::uint64_t key, Time& at, formats::regs::PortCounters& counters) {
  at += card_.params.cycles(card_.params.next.key_hit_cycles);
  const std::uint64_t index = index_of(key);
  if (index >= table_.entries) return {};
  const Entry* cached = cache_.find({index});
  ++(cached != nullptr ? counters.key_hits : counters.key_misses);
  if (cached != nullptr) return *cached;
  at = card_.bus.hbm().access(hw::regs::kKeyEntryBytes, at);
  return cache_.insert({index}, peek(key));
}

void Keys::configure(const hw::regs::KeySetup& setup) {
  if (Entry old = peek(setup.key); old.is_window()) unbind(old);
  store({setup});
}

std::uint32_t Keys::bound_windows(std::uint32_t region_key) const {
  const Entry region = peek(region_key);
  return region.key == region_key && !region.is_window() ? region.link : 0;
}

std::string_view Keys::refusal(const Entry& entry, const Access& access) {
  if (entry.valid == 0) return "no region or window has that key";
  if (entry.key != access.key) return "that key is out of date";
  if (entry.asid != access.asid) return "it is of another protection domain";
  if (entry.is_window() && entry.link == 0) return "its window is not bound";
  if (entry.is_window() && (access.rights & right::kRemote) == 0)
    return "a window is only for a peer";
  if (entry.valid == kind::kWindow2 && entry.qpn != access.qpn)
    return "another QP bound its window";
  if ((entry.access & access.rights) != access.rights) return "it lacks the access flag for that";
  if (!entry.covers(access.address, access.bytes)) return "they reach outside its bounds";
  return {};
}

std::optional<VirtualAddress> Keys::check(const Access& access, Time& at,
                                          formats::regs::PortCounters& counters) {
  const Entry entry = look_up(access.key, at, counters);
  if (!refusal(entry, access).empty()) return std::nullopt;
  return VirtualAddress{access.asid, entry.address + (access.address - entry.start)};
}

void Keys::unbind(Entry& window) {
  if (window.link != 0 && bound_windows(window.link) != 0) {
    Entry region = peek(window.link);
    --region.link;
    store(region);
  }
  window = {{window.key, window.valid, window.asid}};
}

std::string_view Keys::bind(const hw::SendWqe& request, std::uint32_t asid, std::uint32_t qpn,
                            Time& at, formats::regs::PortCounters& counters) {
  const hw::SendWqe::Bind& bind = request.bind;
  const bool zero_based = (bind.access & right::kZeroBased) != 0;
  Entry window = look_up(request.remote_key, at, counters);
  if (!window.is_window() || window.asid != asid)
    return "its rkey is of no window in this QP's protection domain";
  if (window.valid == kind::kWindow1 && zero_based) return "a window of type 1 is not zero-based";
  if (window.valid == kind::kWindow2 && window.link != 0)
    return "a window of type 2 must be invalidated before it is bound again";
  if (window.valid == kind::kWindow2 && bind.bytes == 0)
    return "a window of type 2 needs at least one byte";

  if (bind.bytes != 0) {
    const Entry region = look_up(bind.region_key, at, counters);
    if (region.valid != kind::kRegion || region.key != bind.region_key || region.asid != asid)
      return "its region is not one of this QP's protection domain";
    if ((region.access & right::kBindWindows) == 0) return "its region lacks IBV_ACCESS_MW_BIND";
    if ((bind.access & (right::kRemoteWrite | right::kRemoteAtomic)) != 0 &&
        (region.access & right::kLocalWrite) == 0) {
      return "remote writes and atomics need a region with IBV_ACCESS_LOCAL_WRITE";
    }
    if (!region.covers(request.remote_address, bind.bytes)) return "it reaches outside its region";
  }

  unbind(window);
  window.key = request.remote_key;
  if (bind.bytes != 0) {
    Entry region = peek(bind.region_key);
    ++region.link;
    store(region);
    window.access = bind.access & right::kRemote;
    window.start = zero_based ? 0 : request.remote_address;
    window.bytes = bind.bytes;
    window.address = region.address + (request.remote_address - region.start);
    window.link = bind.region_key;
    window.qpn = qpn;
  }
  store(window);
  return {};
}

std::string_view Keys::invalidate(std::uint32_t key, std::uint32_t asid,
                                  std::optional<std::uint32_t> through_qpn, Time& at,
                                  formats::regs::PortCounters& counters) {
  Entry window = look_up(key, at, counters);
  if (window.valid != kind::kWindow2 || window.key != key || window.asid != asid)
    return "the key to invalidate is of no window of type 2 in this protection domain";
  if (window.link != 0 && through_qpn.value_or(window.qpn) != window.qpn)
    return "the window to invalidate was bound by another QP";
  unbind(window);
  store(window);
  return {};
}

}  // namespace hblsim::next
