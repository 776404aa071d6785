#include "hbl_perf/lib/transport.h"

#include <netinet/in.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

namespace hbl::transport {
namespace {

constexpr const char* kRdmaDevices = "/sys/class/infiniband/";

}  // namespace

unsigned count_cards() {
  const auto is_card = [](const std::filesystem::directory_entry& entry) {
    return entry.path().filename().string().starts_with("hbl_");
  };
  return static_cast<unsigned>(
      std::ranges::count_if(std::filesystem::directory_iterator(kRdmaDevices), is_card));
}

bool is_gaudi(unsigned index) {
  const std::string card = kRdmaDevices + ("hbl_" + std::to_string(index));
  std::uint32_t pci_device = 0;
  if (!(std::ifstream(card + "/device/device") >> std::hex >> pci_device)) check(ENODEV, card);
  return abi::generation_of(pci_device).has_value();
}

std::string Device::port_name(unsigned port) const {
  return ibv_get_device_name(context()->device) + (" port " + std::to_string(port));
}

PortState Device::query_port(unsigned port) const {
  constexpr std::uint8_t kLinkUp = 5;  // InfiniBand's physical state, which verbs do not name
  ibv_port_attr attr{};
  check(port > port_count_ ? EINVAL
                           : ibv_query_port(context(), static_cast<std::uint8_t>(port), &attr),
        port_name(port) + " of " + std::to_string(port_count_));
  return {port, !features_.internal_ports || attr.gid_tbl_len > 1, attr.phys_state == kLinkUp};
}

std::vector<PortState> Device::query_ports() const {
  std::vector<PortState> all;
  for (unsigned port = 1; port <= port_count_; ++port) all.push_back(query_port(port));
  return all;
}

std::vector<unsigned> Device::ports(bool external) const {
  std::vector<unsigned> found;
  for (const PortState& port : query_ports()) {
    if (port.external == external) found.push_back(port.number);
  }
  return found;
}

ibv_gid_entry Device::ipv4_gid(unsigned port) const {
  ibv_port_attr attr{};
  check(ibv_query_port(context(), static_cast<std::uint8_t>(port), &attr), "ibv_query_port");
  for (int index = 0; index < attr.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context(), port, index, &entry, 0) == 0 &&
        entry.gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED(entry.gid.raw)) {
      return entry;
    }
  }
  throw std::runtime_error(port_name(port) + " is external, but has no IPv4 address");
}

Buffer::Buffer(Memory kind, std::size_t bytes) : kind_(kind), bytes_(bytes) {
  constexpr std::size_t kHugePageBytes = 2 << 20;
  if (kind == Memory::kDevice) return;
  const std::size_t alignment = kind == Memory::kHugeHost ? kHugePageBytes : 1;
  const std::size_t whole = (bytes + alignment - 1) / alignment * alignment;
  std::size_t room = whole + alignment - 1;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(start == MAP_FAILED ? errno : 0, "allocating host memory");
  mapping_ = {static_cast<std::uint8_t*>(start), room};
  pages_ = {static_cast<std::uint8_t*>(std::align(alignment, whole, start, room)), whole};
  if (kind == Memory::kHugeHost && madvise(start, whole, MADV_HUGEPAGE) != 0) {
    const int error = errno;
    munmap(mapping_.data(), mapping_.size());
    check(error, "asking for huge pages");
  }
}

Buffer::~Buffer() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

QueuePair* Port::find_qp(std::uint32_t qpn) const {
  const auto found = qps_.find(qpn);
  return found != qps_.end() ? found->second : nullptr;
}

QueuePair::~QueuePair() {
  if (endpoint_) port_.qps_.erase(endpoint_->qpn);
}

void QueuePair::post(const Write& write, Keys keys) {
  if (full()) {
    ring();
    await_completed(completed_ + 1);
  }
  ++posted_;
  push(write, keys);
}

void QueuePair::ring() {
  if (std::exchange(rung_, posted_) != posted_) ring_doorbell();
}

void QueuePair::await_completed(std::uint64_t count) {
  port_.device().wait("an acknowledgement", [&] {
    if (completed_ < count) port_.poll();
    return completed_ >= count;
  });
}

void QueuePair::await_received(std::uint64_t count) {
  port_.device().wait("the peer's write", [&] {
    if (received_ < count) port_.poll();
    return received_ >= count;
  });
}

void QueuePair::write_and_wait(Write write, Keys keys) {
  write.local_cqe = true;
  post(write, keys);
  ring();
  await_completed(posted_);
}

void QueuePair::set_endpoint(const Endpoint& endpoint) {
  endpoint_ = endpoint;
  port_.qps_[endpoint.qpn] = this;
}

void QueuePair::note_completed(std::uint64_t count) {
  completed_ = count;
  if (on_completed) on_completed();
}

void QueuePair::note_received(std::uint32_t tag) {
  ++received_;
  last_tag_ = tag;
  if (on_received) on_received(tag);
}

}  // namespace hbl::transport
