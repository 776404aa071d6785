// The joint between two engines, at which either can be replaced or slowed.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sim/core/fifo.h"
#include "sim/core/timed_queue.h"

namespace hblsim {

template <class Request>
class Callee {
 public:
  virtual ~Callee() = default;
  // The request arrives at `at`, now or a little later. The callee must not wait. It answers
  // through the request's own callback, with an annotated time, during this call or from a later
  // event; callers cannot tell which.
  virtual void accept(Request request, Time at) = 0;
};

// Delivers requests in order. Each takes one of the callee's credits, and waits here if none is
// left.
template <class Request>
class Seam {
 public:
  static constexpr unsigned kUnlimited = std::numeric_limits<unsigned>::max();

  void bind(Callee<Request>& callee, unsigned credits = kUnlimited) {
    callee_ = &callee;
    credits_ = credits;
    bypassable_ = false;
  }

  void send(Request request, Time at) {
    if (extras_ && extras_->held) [[unlikely]] {
      const Time hold = extras_->hold();
      if (hold > Time{0} || !extras_->held->empty()) {
        extras_->held->push_in_order(std::move(request), at + hold);
        return;
      }
    }
    pass(std::move(request), at);
  }

  // A fast path: a caller that knows the callee need not build a request and its callback. The
  // callee allows that, until another is bound, or the seam is stalled or tapped.
  void allow_bypass(bool allowed) { bypassable_ = allowed && !extras_; }
  // Whether a request would now go straight to that callee, unseen.
  bool can_bypass() const { return bypassable_ && !calling_ && credits_ != 0; }
  // Then `serve` may take the place of send() and of the callee's accept().
  template <class Serve>
  void bypass(Serve serve) {
    enter(serve);
    if (!waiting_.empty()) drain();
  }

  // For the callee, when it has room for one more request.
  void return_credit() {
    ++credits_;
    if (!calling_ && !waiting_.empty()) drain();
  }

  // Makes each request, and those behind it, wait as long as `hold` says.
  void stall(std::function<Time()> hold) {
    extras().hold = std::move(hold);
    if (extras_->held) return;
    extras_->held.emplace([this](Request request) { pass(std::move(request), now()); });
  }

  // Ends the stall of the requests that are waiting now.
  void flush() {
    if (extras_ && extras_->held) extras_->held->flush();
  }

  // Shows each request to an observer as it reaches the callee. The observer may wrap the request's
  // callback, to see the answer too.
  void tap(std::function<void(Request&, Time)> observer) {
    extras().taps.push_back(std::move(observer));
  }

 private:
  struct Waiting {
    Request request;
    Time at;
  };
  // What few seams have.
  struct Extras {
    std::vector<std::function<void(Request&, Time)>> taps;
    std::function<Time()> hold;
    std::optional<TimedQueue<Request>> held;
  };

  Extras& extras() {
    bypassable_ = false;
    if (!extras_) extras_ = std::make_unique<Extras>();
    return *extras_;
  }

  void pass(Request&& request, Time at) {
    // A request made from within the callee's answer waits too, so no callee is re-entered.
    if (calling_ || credits_ == 0) {
      waiting_.emplace(std::move(request), at);
      return;
    }
    call(std::move(request), at);
    if (!waiting_.empty()) drain();
  }

  void drain() {
    while (credits_ != 0 && !waiting_.empty()) {
      Waiting next = waiting_.pop();
      call(std::move(next.request), std::max(next.at, now()));
    }
  }

  void call(Request&& request, Time at) {
    enter([&] {
      if (extras_) {
        for (const auto& observer : extras_->taps) observer(request, at);
      }
      callee_->accept(std::move(request), at);
    });
  }

  template <class Serve>
  void enter(Serve&& serve) {
    if (credits_ != kUnlimited) --credits_;
    calling_ = true;
    serve();
    calling_ = false;
  }

  Callee<Request>* callee_ = nullptr;
  unsigned credits_ = 0;
  bool calling_ = false;
  bool bypassable_ = false;
  Fifo<Waiting> waiting_;
  std::unique_ptr<Extras> extras_;
};

}  // namespace hblsim
