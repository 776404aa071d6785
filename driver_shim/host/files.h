#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "driver_shim/channel/channel.h"
#include "driver_shim/host/posix.h"
#include "driver_shim/kernel/syscalls.h"

namespace hblsim::host {

// The open fake files of all programs. See channel::FakeFile.
class Files {
 public:
  // `on_readable` is called when an event file has become readable.
  Files(const kernel::System& system, channel::Channel& channel, std::function<void()> on_readable);
  ~Files();
  Files(const Files&) = delete;
  Files& operator=(const Files&) = delete;

  // Returns the pipe's read end, for a program to open anew; not open if none could be made.
  Fd add(const std::shared_ptr<kernel::File>& file, int clock = 0);
  // Null if there is none.
  std::shared_ptr<kernel::File> find(std::uint64_t inode) const;
  // Brings the pipe into line with File::readable(). A new event empties and fills it, which gives
  // an edge-triggered epoll its edge even if older events are unread.
  void refresh(std::uint64_t inode, bool new_event = false);

  // Gives up the files for which no program has a descriptor any more, oldest first.
  std::vector<std::shared_ptr<kernel::File>> take_closed();
  bool any_closed() const;

 private:
  struct Entry {
    std::shared_ptr<kernel::File> file;
    Fd write_end;
    channel::FakeFile* listing;
    std::uint64_t age;
    bool has_token = false;
  };

  std::vector<std::uint64_t> closed_inodes() const;

  const kernel::System& system_;
  channel::Channel& channel_;
  std::function<void()> on_readable_;
  std::map<std::uint64_t, Entry> entries_;  // by inode
  std::uint64_t added_ = 0;
};

}  // namespace hblsim::host
