#pragma once

#include <memory>
#include <vector>

#include "driver_shim/host/run_state.h"

namespace hblsim::host {

// Closed files whose drivers are still releasing them, and the threads that wait for that.
class FileReleases {
 public:
  explicit FileReleases(RunState& run) : run_(run) {}
  FileReleases(const FileReleases&) = delete;
  FileReleases& operator=(const FileReleases&) = delete;

  // Starts to release every file that has lost its last descriptor. With no `closer`, the files'
  // process has gone.
  void start(Thread* closer);
  bool under_way() const { return count_ > 0; }
  // Whether some belong to a process that has gone, or to a thread that was killed in close().
  bool any_orphaned() const;
  // Destroys the released files, once none is under way.
  void collect() {
    if (!under_way()) files_.clear();
  }

 private:
  void finish(Thread* closer);

  RunState& run_;
  std::vector<std::shared_ptr<kernel::File>> files_;
  unsigned count_ = 0;
  // Expires with this object, for callbacks that the kernel may keep.
  std::shared_ptr<FileReleases*> self_ = std::make_shared<FileReleases*>(this);
};

}  // namespace hblsim::host
