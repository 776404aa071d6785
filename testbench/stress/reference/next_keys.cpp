// The reference's regions and windows.
#include <algorithm>

#include "testbench/stress/reference/next.h"

namespace hblsim::stress::reference {
namespace {

constexpr unsigned kRemoteRights = kRemoteWrite | kRemoteRead | kRemoteAtomic;

}  // namespace

void NextReference::make_keys() {
  for (const Buffer& buffer : traffic_.buffers) {
    keys_[buffer.key >> 8] = {.value = buffer.key,
                              .card = buffer.card,
                              .asid = buffer.asid,
                              .rights = buffer.rights,
                              .start = buffer.address,
                              .address = buffer.address,
                              .bytes = buffer.bytes};
  }
  for (const Window& window : traffic_.windows) {
    keys_[window.first_key >> 8] = {window.first_key, window.card, window.asid, window.type};
  }
}

void NextReference::require_no_windows(const Key& region) const {
  for (const auto& [entry, key] : keys_) {
    if (key.region == region.value)
      throw Unpredictable("a driver leaves a region alone while a window is bound to it");
  }
}

void NextReference::reregister(const Registration& terms) {
  Key& region = keys_.at(traffic_.buffers[terms.buffer].key >> 8);
  require_no_windows(region);
  region.registered = true;
  region.rights = terms.rights;
  region.start = terms.zero_based ? 0 : region.address;
  region.bytes = terms.bytes;
  hit("key.reregistered");
}

void NextReference::deregister(std::size_t buffer) {
  Key& region = keys_.at(traffic_.buffers[buffer].key >> 8);
  require_no_windows(region);
  region.registered = false;
}

NextReference::Key* NextReference::entry_of(std::size_t end, std::uint64_t key) {
  const auto found = keys_.find(key >> 8);
  const bool here = found != keys_.end() && found->second.card == traffic_.ends[end].card;
  return here ? &found->second : nullptr;
}

// `end` is the one that posted the request.
void NextReference::use_window(std::size_t end, std::uint64_t key, bool changes, bool reads) {
  const auto found = keys_.find(key >> 8);
  if (found == keys_.end() || found->second.window_type == 0) return;
  Key& window = found->second;
  window.users.insert(end);
  window.changed |= changes;
  window.read |= reads;
  if (window.changed && (window.users.size() > 1 || window.read))
    throw Unpredictable("the window changes while it may be in use; put a wait between");
}

bool NextReference::bind(std::size_t end, const Request& request) {
  const Sge range{request.remote.address, request.field(48, 8), request.field(56, 4)};
  const std::uint64_t rights = request.field(60, 4);
  const bool zero_based = (rights & kZeroBased) != 0;
  use_window(end, request.remote.key, true);
  Key* const window = entry_of(end, request.remote.key);
  if (window == nullptr || window->window_type == 0 ||
      window->asid != traffic_.ends[end].options.asid) {
    return false;
  }
  if (window->window_type == 1 ? zero_based : window->bytes != 0 || range.bytes == 0) return false;
  const bool writes = (rights & (kRemoteWrite | kRemoteAtomic)) != 0;
  if (!covers(end, {range}, kMwBind | (writes ? +kLocalWrite : 0))) return false;

  hit(window->window_type == 1 ? "window.type_1" : "window.type_2");
  hit("window.bound_again", window->bytes != 0);
  window->value = request.remote.key;
  window->rights = rights & kRemoteRights;
  window->start = zero_based ? 0 : range.address;
  window->address = translated(end, {range})[0].address;
  window->bytes = range.bytes;
  window->region = range.bytes != 0 ? range.key : 0;
  window->bound_by = end;
  return true;
}

bool NextReference::invalidate(std::size_t end, std::uint64_t key, bool remote) {
  use_window(remote ? peer_of(end) : end, key, true);
  Key* const window = entry_of(end, key);
  if (window == nullptr || window->window_type != 2 || window->value != key ||
      window->asid != traffic_.ends[end].options.asid ||
      (remote && window->bytes != 0 && window->bound_by != end)) {
    return false;
  }
  window->bytes = window->region = 0;
  return true;
}

const char* NextReference::refusal(std::size_t end, const Sge& sge, unsigned rights) {
  const Key* const key = entry_of(end, sge.key);
  if (key == nullptr || key->value != sge.key) return "key.unknown";
  if (!key->registered) return "key.deregistered";
  if (key->asid != traffic_.ends[end].options.asid) return "key.other_asid";
  if (key->window_type != 0 && (rights & kRemoteRights) == 0) return "window.as_lkey";
  if (key->bytes == 0) return key->window_type != 0 ? "window.unbound" : "key.zero_length";
  if (key->window_type == 2 && key->bound_by != end) return "window.other_qp";
  if ((rights & ~key->rights) != 0) return "key.rights";
  const bool within = sge.address >= key->start && sge.bytes <= key->bytes &&
                      sge.address - key->start <= key->bytes - sge.bytes;
  return within ? nullptr : "key.bounds";
}

bool NextReference::covers(std::size_t end, const Sges& sges, unsigned rights) {
  return std::ranges::all_of(sges, [&](const Sge& sge) {
    const char* const point = refusal(end, sge, rights);
    if (point != nullptr) hit(sge.bytes == 0 ? "key.unused" : point);
    if (point != nullptr) return sge.bytes == 0;
    const Key& key = *entry_of(end, sge.key);
    hit(key.window_type != 0 ? "window.zero_based" : "key.zero_based", key.start == 0);
    hit("window.access", key.window_type != 0);
    return true;
  });
}

NextReference::Sges NextReference::translated(std::size_t end, Sges sges) {
  for (Sge& sge : sges) {
    if (const Key* key = entry_of(end, sge.key)) sge.address += key->address - key->start;
  }
  return sges;
}

}  // namespace hblsim::stress::reference
