#include "driver_shim/host/process.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "driver_shim/host/memory_map.h"

namespace hblsim::host {
namespace {

using RemoteCall = channel::RemoteCall::Kind;
using Region = MemoryMap::Region;

}  // namespace

Process::Process(Services services, pid_t pid, std::string name)
    : services_(services), pid_(pid), name_(std::move(name)), call_sites_(pid) {}

std::uint64_t Process::clock_ns(int clock, Time at) const {
  const channel::Moment epoch =
      channel::Moment{services_.channel.epoch_s.at(clock)} * channel::kSecond;
  return static_cast<std::uint64_t>((epoch + services_.clock.at(at)) / 1000);
}

void Process::end() {
  ended_ = true;
  caller = nullptr;
  threads.clear();
  timers.clear();
  shared_.clear();
  call_sites_.forget_process();
  services_.system.ended(*this, !exiting);
}

std::int64_t Process::remote_call(RemoteCall kind, std::uint64_t a, std::uint64_t b,
                                  std::uint64_t c) {
  if (!reachable()) return -ESRCH;
  Thread* thread = caller;
  for (Thread* other : threads) {
    const bool better = thread == nullptr || thread->state == Thread::State::kOutside;
    if (better && (other->awaits_reply() || other->state == Thread::State::kOutside))
      thread = other;
  }
  if (thread == nullptr) return -ESRCH;
  return services_.handoff.remote_call(*thread, {kind, {a, b, c}}).value_or(-ESRCH);
}

bool Process::copy_by_remote_call(bool to_program, std::uint64_t address,
                                  std::span<std::uint8_t> bytes) {
  auto& bounce = services_.channel.bounce;
  for (std::size_t done = 0; done < bytes.size(); done += bounce.size()) {
    const std::size_t size = std::min(bounce.size(), bytes.size() - done);
    if (to_program) std::memcpy(bounce.data(), &bytes[done], size);
    const std::int64_t copied =
        remote_call(to_program ? RemoteCall::kCopyIn : RemoteCall::kCopyOut, address + done, size);
    if (copied != static_cast<std::int64_t>(size)) return false;
    if (!to_program) std::memcpy(&bytes[done], bounce.data(), size);
  }
  return true;
}

bool Process::copy(bool to_program, std::uint64_t address, std::span<std::uint8_t> bytes) {
  std::uint8_t* const there = direct({address, bytes.size()});
  if (there == nullptr) return copy_by_system_call(to_program, address, bytes);
  to_program ? std::memcpy(there, bytes.data(), bytes.size())
             : std::memcpy(bytes.data(), there, bytes.size());
  return true;
}

bool Process::copy_by_system_call(bool to_program, std::uint64_t address,
                                  std::span<std::uint8_t> bytes) {
  if (!reachable()) return false;
  if (!direct_copies_refused_) {
    const iovec here{bytes.data(), bytes.size()};
    const iovec there{reinterpret_cast<void*>(address), bytes.size()};
    const ssize_t copied =
        (to_program ? process_vm_writev : process_vm_readv)(pid_, &here, 1, &there, 1, 0);
    if (copied >= 0 || errno == EFAULT || errno == ESRCH || errno == EINVAL) {
      return copied == static_cast<ssize_t>(bytes.size());
    }
    direct_copies_refused_ = true;
    services_.log.note(
        "slow-dma",
        fmt::format("the system refuses direct access to the memory of {} ({}), so its "
                    "own threads copy for the cards: results are the same, but come slower",
                    name_, std::strerror(errno)));
  }
  return copy_by_remote_call(to_program, address, bytes);
}

bool Process::read(std::uint64_t address, std::span<std::uint8_t> into) {
  return copy(false, address, into);
}

bool Process::write(std::uint64_t address, std::span<const std::uint8_t> from) {
  return copy(true, address, {const_cast<std::uint8_t*>(from.data()), from.size()});
}

bool Process::writable(std::uint64_t address, std::uint64_t bytes) {
  if (!reachable() || address + bytes < address) return false;
  // Touching a few pages, as pinning does, is quicker than reading the whole map.
  constexpr std::uint64_t kMostTouchedBytes = 256 << 10;
  if (bytes <= kMostTouchedBytes && remote_call(RemoteCall::kCheckMapped, address, bytes) == 0)
    return true;
  const MemoryMap map(pid_);
  if (map.regions().empty()) return remote_call(RemoteCall::kCheckMapped, address, bytes) == 0;
  return map.all_are(&Region::writable, address, bytes);
}

bool Process::on_huge_pages(std::uint64_t address, std::uint64_t bytes) {
  return MemoryMap(pid_, MemoryMap::Detail::kFull).all_are(&Region::huge, address, bytes);
}

bool Process::is_private(std::uint64_t address, std::uint64_t bytes) {
  return reachable() && MemoryMap(pid_).all_are(&Region::is_private, address, bytes);
}

std::vector<std::uint8_t> Process::read_watched(const std::vector<channel::Watch>& watches) {
  std::vector<std::uint8_t> bytes;
  for (const channel::Watch& watch : watches) {
    if (watch.space != channel::Watch::Space::kProcess) continue;
    bytes.resize(bytes.size() + watch.bytes);
    read(watch.address, std::span(bytes).last(watch.bytes));
  }
  return bytes;
}

void Process::sleep(Time duration) {
  if (caller != nullptr) caller->slot->clock += duration.count();
}

std::shared_ptr<kernel::File> Process::file(int fd) {
  const std::int64_t inode = remote_call(RemoteCall::kIdentify, fd);
  return inode < 0 ? nullptr : services_.files.find(inode);
}

std::optional<kernel::Inode> Process::inode(int fd) {
  const std::string path = "/proc/" + std::to_string(pid_) + "/fd/" + std::to_string(fd);
  const auto held = std::make_shared<Fd>(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!*held || fstat(held->get(), &status) != 0) return std::nullopt;
  return kernel::Inode{{status.st_dev, status.st_ino}, held};
}

unsigned Process::rank() const { return caller != nullptr ? caller->slot->rank : 0; }

bool Process::has_capability(unsigned capability) const {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, pid_};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  return (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

int Process::install(std::shared_ptr<kernel::File> file) { return install(file, O_CLOEXEC); }

int Process::install(const std::shared_ptr<kernel::File>& file, int flags, int clock) {
  if (!reachable()) return -ESRCH;
  const Fd read_end = services_.files.add(file, clock);
  if (!read_end) {
    file->release([] {});
    return -ENFILE;
  }
  // It must be a reader of the pipe in any case, or its file would count as closed.
  const int access = (flags & O_ACCMODE) == O_RDONLY ? O_RDONLY : O_RDWR;
  return static_cast<int>(
      remote_call(RemoteCall::kOpen, read_end.get(), access | (flags & (O_CLOEXEC | O_NONBLOCK))));
}

kernel::CallStack Process::call_stack() {
  kernel::CallStack stack{};
  const std::int64_t frames = caller != nullptr ? remote_call(RemoteCall::kBacktrace) : 0;
  std::memcpy(stack.data(), services_.channel.bounce.data(),
              std::clamp<std::int64_t>(frames, 0, stack.size()) * sizeof stack[0]);
  call_sites_.locate(stack);
  return stack;
}

void Process::log_libraries() {
  Log& log = services_.log;
  const Topic topic = log.enabled(Topic::kProcess) ? Topic::kProcess : Topic::kIoctl;
  if (!log.enabled(topic) || libraries_logged_) return;
  std::set<std::string> paths;
  const MemoryMap map(pid_);
  for (const Region& region : map.regions()) {
    const std::string file = region.path.substr(region.path.rfind('/') + 1);
    if (file.starts_with("libhbl.") || file.starts_with("libhbl-") ||
        file.starts_with("libibverbs.")) {
      paths.insert(region.path);
    }
  }
  libraries_logged_ = !paths.empty();
  if (!paths.empty()) log.print(topic, "{} has loaded {}", name_, fmt::join(paths, " and "));
}

}  // namespace hblsim::host
