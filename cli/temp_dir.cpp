#include "cli/temp_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <string>
#include <system_error>

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrefix = "hblsim-run-";
// Made once the root is locked. So a root that has it and is not locked is ours, and abandoned.
constexpr const char* kContents = "hblsim-tree";
constexpr std::time_t kLongestEmptyS = 3600;

// Programs make many tiny files there, which memory holds faster than a disk does.
fs::path parent_folder() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return fs::absolute(chosen);
  return access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
}

int open_folder(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(kPrefix)) continue;
    const int folder = open_folder(entry.path());
    if (folder < 0) continue;
    struct stat status {};
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid()) {
      if (faccessat(folder, kContents, F_OK, 0) == 0) {
        if (flock(folder, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry.path(), ignored);
      } else if (std::time(nullptr) - status.st_mtime > kLongestEmptyS) {
        rmdir(entry.path().c_str());  // its owner was killed while making or removing it
      }
    }
    close(folder);
  }
}

}  // namespace

TempDir::TempDir() {
  const fs::path parent = parent_folder();
  remove_abandoned(parent);
  std::string name = parent / (std::string(kPrefix) + "XXXXXX");
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot make a temporary folder in " + parent.string());
  }
  root_ = fs::canonical(name);
  lock_ = open_folder(root_);
  flock(lock_, LOCK_EX);
  fs::create_directory(path());
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
  close(lock_);
}

fs::path TempDir::path() const { return root_ / kContents; }

}  // namespace hblsim::cli
