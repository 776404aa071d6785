#include "api/script.h"

#include <utility>

namespace hblsim::api {

Script::Script(SteppedLoop& loop, std::function<void()> script) {
  loop.wait_until_quiet = [this] { pause(); };
  thread_ = std::thread([this, &loop, script = std::move(script)] {
    const EventLoop::Scope scope(loop);
    try {
      await_turn();
      script();
    } catch (...) {
      error_ = std::current_exception();
    }
    ended_ = true;
    callers_turn_.release();
  });
}

Script::~Script() {
  cancelled_ = true;
  if (!ended_) scripts_turn_.release();
  thread_.join();
}

void Script::await_turn() {
  scripts_turn_.acquire();
  if (cancelled_) throw Cancelled{};
}

void Script::pause() {
  callers_turn_.release();
  await_turn();
}

void Script::step() {
  scripts_turn_.release();
  callers_turn_.acquire();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace hblsim::api
