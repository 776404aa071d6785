// The joint between two engines, at which either can be replaced or slowed.
#pragma once

#include <functional>
#include <limits>
#include <memory>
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
  }

  void send(Request request, Time at) {
    if (held_) [[unlikely]] {
      const Time hold = hold_();
      if (hold > Time{0} || !held_->empty()) {
        held_->push_in_order(std::move(request), at + hold);
        return;
      }
    }
    pass(std::move(request), at);
  }

  // For the callee, when it has room for one more request.
  void return_credit() {
    ++credits_;
    if (!calling_) drain();
  }

  // Makes each request, and those behind it, wait as long as `hold` says.
  void stall(std::function<Time()> hold) {
    hold_ = std::move(hold);
    if (held_) return;
    held_ = std::make_unique<TimedQueue<Request>>(
        [this](Request request) { pass(std::move(request), now()); });
  }

  // Ends the stall of the requests that are waiting now.
  void flush() {
    if (held_) held_->flush();
  }

  // Shows each request to an observer as it reaches the callee. The observer may wrap the request's
  // callback, to see the answer too.
  void tap(std::function<void(Request&, Time)> observer) { taps_.push_back(std::move(observer)); }

 private:
  struct Waiting {
    Request request;
    Time at;
  };

  void pass(Request&& request, Time at) {
    // A request made from within the callee's answer waits too, so no callee is re-entered.
    if (calling_ || credits_ == 0) {
      waiting_.emplace(std::move(request), at);
      return;
    }
    call(std::move(request), at);
    drain();
  }

  void drain() {
    while (credits_ != 0 && !waiting_.empty()) {
      Waiting next = waiting_.pop();
      call(std::move(next.request), std::max(next.at, now()));
    }
  }

  void call(Request&& request, Time at) {
    if (credits_ != kUnlimited) --credits_;
    calling_ = true;
    for (const auto& observer : taps_) observer(request, at);
    callee_->accept(std::move(request), at);
    calling_ = false;
  }

  Callee<Request>* callee_ = nullptr;
  unsigned credits_ = 0;
  bool calling_ = false;
  Fifo<Waiting> waiting_;
  std::vector<std::function<void(Request&, Time)>> taps_;
  std::function<Time()> hold_;
  std::unique_ptr<TimedQueue<Request>> held_;
};

}  // namespace hblsim
