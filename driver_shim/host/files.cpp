#include "driver_shim/host/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "driver_shim/kernel/file_tree.h"

namespace hblsim::host {

Files::Files(const kernel::System& system, channel::Channel& channel,
             std::function<void()> on_readable)
    : system_(system), channel_(channel), on_readable_(std::move(on_readable)) {
  // This one process holds a descriptor for each open file of every program.
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Files::~Files() {
  for (auto& [inode, entry] : entries_) entry.file->on_readiness = [] {};
}

Fd Files::add(const std::shared_ptr<kernel::File>& file, int clock) {
  auto* listing =
      std::ranges::find_if(channel_.files, [](const auto& old) { return old.inode == 0; });
  if (listing == channel_.files.end()) listing = channel_.files.grow();
  std::array<int, 2> ends{};
  if (listing == nullptr || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return {};
  struct stat status {};
  fstat(ends[0], &status);
  const std::uint64_t inode = status.st_ino;

  const std::string path = file->path();
  const file_tree::Node* const node = system_.tree().find(path);
  listing->device = node != nullptr ? node->device() : 0;
  listing->clock = clock;
  listing->always_ready = node != nullptr && !file->can_poll();
  listing->path = {};
  path.copy(listing->path.data(), listing->path.size() - 1);
  listing->inode = inode;

  entries_.emplace(inode, Entry{file, Fd(ends[1]), listing, added_++});
  if (listing->always_ready) checked(write(ends[1], "", 1), "cannot write to a pipe");
  file->on_readiness = [this, inode] { refresh(inode, true); };
  refresh(inode);
  return Fd(ends[0]);
}

std::shared_ptr<kernel::File> Files::find(std::uint64_t inode) const {
  const auto found = entries_.find(inode);
  return found != entries_.end() ? found->second.file : nullptr;
}

void Files::refresh(std::uint64_t inode, bool new_event) {
  const auto found = entries_.find(inode);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  const bool readable = entry.file->readable();
  if (readable == entry.has_token && !(readable && new_event)) return;
  // A read end of our own, for the moment, also keeps the write from raising SIGPIPE.
  const std::string path = fmt::format("/proc/self/fd/{}", entry.write_end.get());
  const Fd pipe(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  char token = 0;
  if (entry.has_token) entry.has_token = read(pipe.get(), &token, 1) < 0 && errno != EAGAIN;
  if (readable && !entry.has_token) {
    entry.has_token = write(pipe.get(), &token, 1) == 1;
    on_readable_();
  }
}

std::vector<std::uint64_t> Files::closed_inodes() const {
  std::vector<pollfd> pipes;
  pipes.reserve(entries_.size());
  for (const auto& [inode, entry] : entries_) pipes.push_back({entry.write_end.get(), 0, 0});
  while (poll(pipes.data(), pipes.size(), 0) < 0 && errno == EINTR) continue;
  std::vector<std::uint64_t> closed;
  auto pipe = pipes.begin();
  for (const auto& [inode, entry] : entries_) {
    if ((pipe++->revents & POLLERR) != 0) closed.push_back(inode);
  }
  return closed;
}

bool Files::any_closed() const { return !closed_inodes().empty(); }

std::vector<std::shared_ptr<kernel::File>> Files::take_closed() {
  std::vector<std::uint64_t> inodes = closed_inodes();
  std::ranges::sort(inodes, {}, [&](std::uint64_t inode) { return entries_.at(inode).age; });
  std::vector<std::shared_ptr<kernel::File>> closed;
  for (const std::uint64_t inode : inodes) {
    Entry entry = std::move(entries_.extract(inode).mapped());
    entry.listing->inode = 0;
    entry.file->on_readiness = [] {};
    closed.push_back(std::move(entry.file));
  }
  return closed;
}

}  // namespace hblsim::host
