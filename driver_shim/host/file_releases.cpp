#include "driver_shim/host/file_releases.h"

namespace hblsim::host {

using State = Thread::State;

void FileReleases::start(Thread* closer) {
  std::weak_ptr<Thread> waiter;
  for (const auto& thread : run_.table.threads()) {
    if (thread.get() == closer) waiter = thread;
  }
  for (const std::shared_ptr<kernel::File>& file : run_.files.take_closed()) {
    ++count_;
    if (closer != nullptr) ++closer->releases_awaited;
    files_.push_back(file);
    file->release([alive = std::weak_ptr(self_), waiter] {
      if (const auto releases = alive.lock()) (*releases)->finish(waiter.lock().get());
    });
  }
}

bool FileReleases::any_orphaned() const {
  unsigned awaited = 0;
  for (const auto& thread : run_.table.threads()) awaited += thread->releases_awaited;
  return count_ > awaited;
}

void FileReleases::finish(Thread* closer) {
  --count_;
  ++run_.progress;
  run_.model.interrupt();
  if (closer != nullptr && --closer->releases_awaited == 0 && closer->state == State::kHeld) {
    run_.table.enqueue(*closer, State::kReady);
  }
  if (any_orphaned()) return;
  for (const auto& thread : run_.table.threads()) {
    if (thread->state == State::kHeld && thread->releases_awaited == 0) {
      run_.table.enqueue(*thread, State::kRequesting);
    }
  }
}

}  // namespace hblsim::host
