// The fake part of /sys and /dev, as a table in shared memory. The fake kernel writes it, and the
// preload looks paths up in it. It starts with the node of "/".
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hblsim::file_tree {

enum class Role : std::uint8_t {
  kPlain,     // hides whatever the real machine has under this name
  kShared,    // a folder that also holds the real machine's entries, if that has the folder
  kHidden,    // does not exist, whatever the real machine has
  kChanging,  // its text changes as the run goes on
  kCounter,   // the same, but only when a reader asks
};

// The most text that a changing file can have.
inline constexpr std::size_t kChangingBytes = 24;

// It is followed by its name, and then by its text: a file's contents, a link's target, or a
// device's dev_t. Relatives are given as distances in bytes, with 0 for none.
struct Node {
  const Node* parent() const { return relative(to_parent); }
  const Node* first_child() const { return relative(to_first_child); }
  const Node* next() const { return relative(to_next); }

  std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_bytes}; }
  std::string_view text() const { return {name().end(), text_bytes}; }
  dev_t device() const {
    dev_t number = 0;
    if (S_ISCHR(mode)) std::memcpy(&number, text().data(), sizeof number);
    return number;
  }

  const Node* child(std::string_view wanted) const {
    const Node* node = first_child();
    while (node != nullptr && node->name() != wanted) node = node->next();
    return node;
  }
  // Each name in `path` follows one slash. Links are not followed.
  const Node* find(std::string_view path) const {
    const Node* node = this;
    while (node != nullptr && path.size() > 1) {
      const std::size_t end = std::min(path.find('/', 1), path.size());
      node = node->child({&path[1], end - 1});
      path.remove_prefix(end);
    }
    return node;
  }
  // Writes the absolute path, if it fits in `room`, with no terminator. Returns its length.
  std::size_t path(char* into, std::size_t room) const {
    if (parent() == nullptr) return 0;
    const std::size_t start = parent()->path(into, room) + 1;
    if (start + name_bytes <= room) {
      into[start - 1] = '/';
      std::memcpy(into + start, name().data(), name_bytes);
    }
    return start + name_bytes;
  }

  const Node* relative(std::int32_t distance) const {
    if (distance == 0) return nullptr;
    return reinterpret_cast<const Node*>(reinterpret_cast<const char*>(this) + distance);
  }

  std::int32_t to_parent;
  std::int32_t to_first_child;
  std::int32_t to_last_child;
  std::int32_t to_next;
  std::uint16_t mode;
  std::uint16_t text_bytes;
  std::uint8_t name_bytes;
  Role role;
  std::uint8_t read_error;          // the errno with which reads fail, or 0
  std::atomic<std::uint8_t> edits;  // odd while the text changes
};

}  // namespace hblsim::file_tree
