#pragma once

#include <filesystem>

namespace hblsim::cli {

// A folder that only this user can enter, removed with all in it. One whose owner was killed is
// removed when the next is made.
class TempDir {
 public:
  // Throws std::system_error.
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  // Empty at first.
  std::filesystem::path path() const;

 private:
  std::filesystem::path root_;
  int lock_ = -1;
};

}  // namespace hblsim::cli
