// Follows a path as Linux would, through the real file system and the fake one on top of it.
#pragma once

#include <array>
#include <climits>

#include "driver_shim/preload/stand_ins.h"

namespace hblsim::preload {

class Lookup {
 public:
  // An empty path means `folder` itself. `follow` is about a link at the end of the path.
  Lookup(int folder, const char* path, bool follow);
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;

  // Where the path has led; empty for "/".
  std::string_view reached() const { return {buffer_.data(), end_}; }

  // At most one of these three is set. If none is, Linux can be given the path as it came.
  const Node* fake = nullptr;
  int error = 0;                    // it fails inside a fake folder
  const char* real_path = nullptr;  // it leads out of a fake folder, to this absolute path

  bool lacks_only_last_name = false;  // with ENOENT
  const Node* shared = nullptr;       // it is a real folder, to which this one adds entries

 private:
  bool start_at(int folder);
  bool step(bool follow);
  bool enter_link(char* folder_end);
  void go_back_to(char* end);
  void finish();

  // The front holds the path so far, with no link in it, and the back what is left to follow.
  std::array<char, PATH_MAX> buffer_;
  char* end_ = buffer_.data();
  char* rest_ = nullptr;
  const Node* node_ = tree_root();  // of the path so far, if it has one
  bool detoured_ = false;           // Linux alone could not have come this far
  int links_ = 0;
};

// The fake file that a descriptor is open on, or null. It costs little for any other.
const Node* node_behind(int fd);

}  // namespace hblsim::preload
