#include "tests/driver_shim/kernel/rig.h"

#include "driver_shim/kernel/file_tree.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sim/core/timed_event.h"

namespace hblsim::test {
namespace {

// Through the real kernel, so that a bad pointer fails and does not crash.
template <class Copy>
bool copy(Copy how, u64 address, const std::uint8_t* data, std::size_t bytes) {
  const iovec local{const_cast<std::uint8_t*>(data), bytes};
  const iovec remote{reinterpret_cast<void*>(address), bytes};
  return how(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(bytes);
}

}  // namespace

bool FakeProcess::read(u64 address, std::span<std::uint8_t> into) {
  return copy(process_vm_readv, address, into.data(), into.size());
}

bool FakeProcess::write(u64 address, std::span<const std::uint8_t> from) {
  if (confined.bytes != 0 &&
      !(confined.contains(address) && from.size() <= confined.end() - address)) {
    return false;
  }
  return copy(process_vm_writev, address, from.data(), from.size());
}

bool FakeProcess::writable(u64 address, u64 bytes) {
  for (u64 at = address; at < address + bytes; at = (at | 4095) + 1) {
    std::array<std::uint8_t, 1> byte{};
    if (!read(at, byte) || !write(at, byte)) return false;
  }
  return true;
}

std::shared_ptr<kernel::File> FakeProcess::file(int fd) {
  const auto found = files_.find(fd);
  return found == files_.end() ? nullptr : found->second;
}

int FakeProcess::install(std::shared_ptr<kernel::File> file) {
  int fd = 3;
  while (files_.contains(fd)) ++fd;
  if (fd >= 64) return -EMFILE;
  files_[fd] = std::move(file);
  return fd;
}

int FakeProcess::open(const std::string& path, int& fd) {
  std::shared_ptr<kernel::File> opened;
  const int error = system_.open(*this, path, 2, opened);
  if (error == 0) fd = install(opened);
  return error;
}

int FakeProcess::ioctl(int fd, std::uint32_t request, u64 argument) {
  return files_.at(fd)->ioctl(*this, request, argument);
}

int FakeProcess::mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) {
  kernel::Mapping mapping;
  if (const int error = files_.at(fd)->mmap(*this, offset, bytes, MAP_SHARED, mapping))
    return error;
  if (mapping.kind == kernel::Mapping::Kind::kRegisters) {
    address = static_cast<std::uint8_t*>(
        ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    registers_[address] = mapping.address;
  } else {
    address = static_cast<std::uint8_t*>(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                                                system_.memory_fd(),
                                                static_cast<off_t>(mapping.address)));
  }
  mapped_.insert(address);
  system_.mapped(*this, reinterpret_cast<u64>(address));
  return 0;
}

void FakeProcess::munmap(std::uint8_t* address, u64 bytes) {
  // A second munmap must not really happen: the test's allocator may have the page by then.
  const bool was_mapped = mapped_.erase(address) != 0;
  system_.unmapped(*this, reinterpret_cast<u64>(address), bytes, was_mapped);
  registers_.erase(address);
  if (was_mapped) ::munmap(address, bytes);
}

u64 FakeProcess::register_at(const std::uint8_t* address) const {
  const auto mapping = std::prev(registers_.upper_bound(address));
  return mapping->second + (address - mapping->first);
}

void FakeProcess::store(std::uint8_t* address, u64 value, unsigned bytes) {
  const std::span data(reinterpret_cast<const std::uint8_t*>(&value), bytes);
  system_.inspect_store(*this, call_stack(), register_at(address), data);
  system_.store(register_at(address), data, now());
}

u64 FakeProcess::load(const std::uint8_t* address, unsigned bytes) {
  u64 value = 0;
  system_.load(register_at(address), {reinterpret_cast<std::uint8_t*>(&value), bytes});
  return value;
}

void FakeProcess::close(int fd) {
  const auto entry = files_.extract(fd);
  if (!entry) return;
  bool done = false;
  entry.mapped()->release([&done] { done = true; });
  while (!done) simulate(std::chrono::milliseconds(100));
}

std::vector<AsyncEvent> FakeProcess::read_events(int fd) {
  std::vector<AsyncEvent> events;
  const Blob entry(16);
  for (u64 bytes = 0; files_.at(fd)->read(*this, entry.address(), 16, bytes) == 0;) {
    events.push_back({entry.at(0, 8), entry.at(8, 8)});
  }
  return events;
}

void FakeProcess::end(bool by_signal) {
  system_.ended(*this, by_signal);
  while (!files_.empty()) close(files_.begin()->first);
}

Rig::Rig(const ChipFacts& chip, const kernel::Params& chosen)
    : params(chosen),
      card_params(chip),
      log([this](std::string_view line) { lines_ += line; }),
      cluster(Topology::pair(chip), card_params, {}, log, probes),
      kernel(chip, params, log, scratch_ / "tree"),
      process(std::make_shared<FakeProcess>(kernel)) {
  for (const Site& site : cluster.sites()) kernel.add_card(site, cluster.card(site.card));
  probes.add(kernel.checker());
  kernel.boot(cluster.topology());
}

std::string Rig::text(const std::string& path) const {
  std::filesystem::path reached = "/";
  for (const auto& name : std::filesystem::path(path).relative_path()) {
    const file_tree::Node* const node = kernel.tree().find((reached / name).native());
    if (node == nullptr) return "";
    reached = S_ISLNK(node->mode) ? (reached / node->text()).lexically_normal() : reached / name;
  }
  return std::string(kernel.tree().find(reached.native())->text());
}

}  // namespace hblsim::test
