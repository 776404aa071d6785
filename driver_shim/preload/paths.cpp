#include "driver_shim/preload/paths.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

using file_tree::Role;

constexpr int kMaxLinks = 40;

// Between the two parts of the buffer: a terminator, and a slash that the next name may lack.
constexpr long kGapBytes = 2;

// Links in /proc may lead to files that have no name. Only Linux can follow those.
bool is_followable(std::string_view target) {
  return target.starts_with('/') ? !target.ends_with(" (deleted)")
                                 : target.find(":[") == std::string_view::npos;
}

[[gnu::noinline]] const Node* look_up_descriptor(int fd) { return Lookup(fd, "", false).fake; }

}  // namespace

Lookup::Lookup(int folder, const char* path, bool follow) {
  const std::size_t bytes = strnlen(path, buffer_.size()) + 1;
  if (bytes + kGapBytes >= buffer_.size()) return;
  rest_ = static_cast<char*>(std::memcpy(buffer_.end() - bytes, path, bytes));
  *end_ = '\0';
  if (path[0] != '/' && !start_at(folder)) return;
  while (*rest_ != '\0' && step(follow)) continue;
  if (error == 0) finish();
}

bool Lookup::start_at(int folder) {
  channel::Text<32> link{"/proc/thread-self/cwd"};
  if (folder != AT_FDCWD) {
    std::snprintf(link.data(), link.size(), "/proc/thread-self/fd/%d", folder);
  }
  const long room = rest_ - end_ - kGapBytes;
  long length = sys(SYS_readlink, link.data(), end_, room);
  if (length <= 0) return false;
  detoured_ = translate_name(end_, length, room);
  if (length == room || buffer_[0] != '/') return false;
  go_back_to(length == 1 ? end_ : end_ + length);
  return true;
}

void Lookup::go_back_to(char* end) {
  *(end_ = end) = '\0';
  node_ = tree_root()->find({buffer_.data(), end_});
}

// Takes the next name. Returns false if the rest is not ours to follow.
bool Lookup::step(bool follow) {
  const Node* const folder = node_;
  if (folder != nullptr && !S_ISDIR(folder->mode)) {
    error = ENOTDIR;
    return false;
  }
  rest_ += std::strspn(rest_, "/");
  std::string_view name(rest_, std::strcspn(rest_, "/"));
  rest_ += name.size();
  if (name.empty() || name == ".") return true;
  if (name == "..") {
    char* slash = end_;
    while (slash != buffer_.data() && *slash != '/') --slash;
    go_back_to(slash);
    return true;
  }

  char* const folder_end = end_;
  name = {static_cast<char*>(std::memmove(end_ + 1, name.data(), name.size())), name.size()};
  *end_ = '/';
  *(end_ += 1 + name.size()) = '\0';
  node_ = folder != nullptr ? folder->child(name) : nullptr;
  if (node_ != nullptr ? node_->role == Role::kHidden
                       : folder != nullptr && folder->role != Role::kShared) {
    error = ENOENT;
    lacks_only_last_name = rest_[std::strspn(rest_, "/")] == '\0';
    return false;
  }
  detoured_ |= node_ != nullptr && node_->role != Role::kShared;
  const bool may_be_link = node_ == nullptr || S_ISLNK(node_->mode);
  return !may_be_link || (*rest_ == '\0' && !follow) || enter_link(folder_end);
}

// Puts the target of the path so far, if that is a link, in front of the rest.
bool Lookup::enter_link(char* folder_end) {
  char* const target = end_ + 1;
  const long room = rest_ - target - kGapBytes;
  if (room <= 0) return false;
  long length = node_ != nullptr ? static_cast<long>(node_->text().copy(target, room))
                                 : sys(SYS_readlink, buffer_.data(), target, room);
  if (length <= 0) return length == -EINVAL;
  const bool translated = translate_name(target, length, room);
  if (length == room || !is_followable({target, target + length})) return false;
  if (++links_ > kMaxLinks) {
    error = detoured_ ? ELOOP : 0;
    return false;
  }
  detoured_ |= translated;
  rest_ = static_cast<char*>(std::memmove(rest_ - length, target, length));
  go_back_to(*rest_ == '/' ? buffer_.data() : folder_end);
  return true;
}

void Lookup::finish() {
  if (node_ != nullptr && *rest_ != '\0') {
    error = ENAMETOOLONG;
    return;
  }
  std::memmove(end_, rest_, std::strlen(rest_) + 1);
  const char* const whole = buffer_[0] == '\0' ? "/" : buffer_.data();
  if (node_ != nullptr && (node_->role != Role::kShared || sys(SYS_access, whole, F_OK) != 0)) {
    fake = node_;
    return;
  }
  shared = node_;
  if (detoured_) real_path = whole;
}

const Node* node_behind(int fd) {
  struct stat status {};
  const bool likely =
      sys(SYS_fstat, fd, &status) == 0 && may_be_fake(status.st_mode, status.st_ino);
  return likely ? look_up_descriptor(fd) : nullptr;
}

}  // namespace hblsim::preload
