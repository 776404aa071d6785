#include "tests/fuzz/guest.h"

#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "driver_shim/kernel/uverbs/methods.h"

namespace hblsim::fuzz {
namespace {

bool holds_pointer(const ib_uverbs_ioctl_hdr& header, const ib_uverbs_attr& attribute) {
  for (const kernel::Method& method : kernel::methods()) {
    if (method.object != header.object_id || method.method != header.method_id) continue;
    for (const kernel::AttributeSpec& spec : method.attributes) {
      if (spec.id == attribute.attr_id && spec.kind == kernel::AttributeSpec::Kind::kOut)
        return true;
    }
  }
  return attribute.len > sizeof attribute.data;
}

}  // namespace

Guest::Guest(kernel::System& system) : system_(system), memory_(kBuffer + kBufferBytes - kBase) {
  const auto bytes = static_cast<std::size_t>(lseek(system.memory_fd(), 0, SEEK_END));
  void* const all = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                           system.memory_fd(), 0);
  if (all == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  driver_memory_ = {static_cast<std::uint8_t*>(all), bytes};
}

Guest::~Guest() { ::munmap(driver_memory_.data(), driver_memory_.size()); }

bool Guest::writable(u64 address, u64 bytes) {
  return address - kBase < memory_.size() && bytes <= memory_.size() - (address - kBase);
}

bool Guest::read(u64 address, std::span<std::uint8_t> into) {
  if (!writable(address, into.size())) return false;
  std::copy_n(&memory_[address - kBase], into.size(), into.begin());
  return true;
}

bool Guest::write(u64 address, std::span<const std::uint8_t> from) {
  if (!writable(address, from.size())) return false;
  std::copy_n(from.begin(), from.size(), &memory_[address - kBase]);
  if (address >= kBuffer) ++buffer_writes;
  return true;
}

std::shared_ptr<kernel::File> Guest::file(int fd) {
  const auto found = files_.find(fd);
  return found == files_.end() ? nullptr : found->second;
}

// The standard descriptors are its only real files.
std::optional<kernel::Inode> Guest::inode(int fd) {
  if (fd < 0 || fd > 2) return std::nullopt;
  return kernel::Inode{{1, fd}, nullptr};
}

int Guest::install(std::shared_ptr<kernel::File> file) {
  int fd = 3;
  while (files_.contains(fd)) ++fd;
  files_[fd] = std::move(file);
  if (fd < 16) return fd;
  close(fd);
  return -EMFILE;
}

int Guest::open(const std::string& path, int& fd) {
  std::shared_ptr<kernel::File> opened;
  if (const int error = system_.open(*this, path, 2, opened)) return error;
  fd = install(opened);
  return fd < 0 ? -fd : 0;
}

int Guest::ioctl(int fd, std::uint32_t request, u64 argument) {
  const std::shared_ptr<kernel::File> target = file(fd);
  if (!target) return EBADF;

  std::vector<std::pair<std::uint8_t*, std::span<std::uint8_t>>> moved;
  std::size_t used = 0;
  const auto move_in = [&](u64 pointer, std::size_t bytes) {
    auto* const original = reinterpret_cast<std::uint8_t*>(pointer);
    const std::span copy = std::span(memory_).subspan(used, bytes);
    std::copy_n(original, bytes, copy.begin());
    moved.emplace_back(original, copy);
    return kBase + std::exchange(used, used + (bytes + 7) / 8 * 8);
  };
  const bool uverbs = request == RDMA_VERBS_IOCTL;
  move_in(argument, uverbs ? reinterpret_cast<const ib_uverbs_ioctl_hdr*>(argument)->length
                           : _IOC_SIZE(request));
  auto& header = *reinterpret_cast<ib_uverbs_ioctl_hdr*>(memory_.data());
  for (ib_uverbs_attr& attribute : std::span(header.attrs, uverbs ? header.num_attrs : 0)) {
    if (holds_pointer(header, attribute)) attribute.data = move_in(attribute.data, attribute.len);
  }

  if (mangler != nullptr) {
    for (const auto& part : moved) mangler->perhaps_spoil(part.second);
    if (mangler->rarely()) mangler->spoil(raw(request));
  }
  const int error = target->ioctl(*this, request, kBase);
  if (mangler != nullptr) ++(error == 0 ? mangled.accepted : mangled.refused);
  for (const auto& [original, copy] : moved) std::copy(copy.begin(), copy.end(), original);
  return error;
}

int Guest::mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) {
  const std::shared_ptr<kernel::File> target = file(fd);
  kernel::Mapping mapping;
  if (const int error = target ? target->mmap(*this, offset, bytes, MAP_SHARED, mapping) : EBADF)
    return error;
  address = mapping.kind == kernel::Mapping::Kind::kRegisters
                ? reinterpret_cast<std::uint8_t*>(mapping.address)
                : driver_memory_.subspan(mapping.address, bytes).data();
  mmap_offsets.push_back(offset);
  system_.mapped(*this, reinterpret_cast<u64>(address));
  return 0;
}

void Guest::munmap(std::uint8_t* address, u64 bytes) {
  system_.unmapped(*this, reinterpret_cast<u64>(address), bytes, true);
}

void Guest::store(std::uint8_t* address, u64 value, unsigned bytes) {
  system_.inspect_store(*this, {}, reinterpret_cast<u64>(address), raw(value).first(bytes));
  system_.store(reinterpret_cast<u64>(address), raw(value).first(bytes), now());
}

void Guest::close(int fd) {
  const auto entry = files_.extract(fd);
  if (!entry) return;
  ++*releases_;
  closed_.push_back(entry.mapped());
  entry.mapped()->release([releases = releases_] { --*releases; });
}

void Guest::end(bool by_signal) {
  system_.ended(*this, by_signal);
  while (!files_.empty()) close(files_.begin()->first);
}

}  // namespace hblsim::fuzz
