#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "sim/core/cache.h"
#include "sim/core/resource.h"
#include "sim/port/port_services.h"

namespace hblsim::nic {

// A write-back cache of QP contexts that live in HBM. It does one access at a time, so a miss holds
// up those behind it.
template <class Context>
class ContextCache : public Callee<Visit<Context>> {
 public:
  // `table` is the register with the contexts' address in `memory`.
  ContextCache(PortServices& port, std::string_view name, SparseMemory& memory,
               const std::uint64_t& table)
      : port_(port),
        memory_(memory),
        table_(table),
        cache_(port.params.qp_context.cache_entries, port.params.qp_context.cache_ways) {
    port.meter(name, pipeline_);
  }

  void accept(Visit<Context> request, Time at) override {
    if (evicting_) {
      waiting_.push({std::move(request), at});
    } else {
      serve(std::move(request), at);
    }
  }

  // As sending a Visit over `seam`, which leads here unless RTL has taken this cache's place.
  template <class Request, class Use>
  void visit(Seam<Request>& seam, std::uint32_t qpn, Time at, Use&& use) {
    Context* const qp = seam.can_bypass() && !evicting_ ? find(qpn) : nullptr;
    if (qp == nullptr) return send(seam, {qpn, std::forward<Use>(use)}, at);
    seam.bypass([&] { use(*qp, look_up(at)); });
  }

  // Ends the accesses that are waiting now, early.
  void flush() {
    while (evicting_ && !resuming_) resume();
  }

  Context peek(std::uint32_t qpn) const {
    const Context* cached = cache_.peek({qpn});
    return cached != nullptr ? *cached : load(qpn);
  }

 private:
  static constexpr std::size_t kBytes = sizeof(typename Context::Raw);

  struct Waiting {
    Visit<Context> request;
    Time at;
  };
  struct Miss {
    Visit<Context> request;
    Context* qp;
    Time end;
  };

  template <class Request>
  [[gnu::noinline]] static void send(Seam<Request>& seam, Visit<Context>&& request, Time at) {
    seam.send(std::move(request), at);
  }

  Time look_up(Time at) {
    return pipeline_.use(at, port_.params.cycles(port_.params.qp_context.hit_cycles));
  }
  // Null unless it hits.
  Context* find(std::uint32_t qpn) {
    Context* const cached = qpn < port_.setup.qp_count ? cache_.find({qpn}) : nullptr;
    if (cached != nullptr) ++port_.counters.context_hits;
    return cached;
  }

  // A visit usually runs at once, and is told when it would have ended. But the visits that it sets
  // off would then pass those that arrive during a miss, and once contexts push each other out,
  // that order decides which of them hit. So a miss that evicts ends from an event.
  void serve(Visit<Context>&& request, Time at) {
    const std::uint32_t qpn = request.qpn;
    at = look_up(at);
    if (Context* const cached = find(qpn)) return request.visit(*cached, at);
    if (qpn >= port_.setup.qp_count) {
      Context absent{};
      return request.visit(absent, at);
    }
    const bool evicts = cache_.victim({qpn}).valid();
    Context& qp = fill(qpn, at);
    if (!evicts) return request.visit(qp, at);
    evicting_ = true;
    miss_ = {std::move(request), &qp, at};
    filled_.schedule_by(at);
  }

  void resume() {
    filled_.cancel();
    resuming_ = true;
    const Miss miss = *std::exchange(miss_, std::nullopt);
    miss.request.visit(*miss.qp, miss.end);
    while (!miss_ && !waiting_.empty()) {
      Waiting next = waiting_.pop();
      serve(std::move(next.request), next.at);
    }
    resuming_ = false;
    evicting_ = miss_.has_value();
  }

  Context load(std::uint32_t qpn) const {
    typename Context::Raw raw;
    memory_.read(table_ + qpn * kBytes, raw);
    return Context::decode(raw);
  }

  Context& fill(std::uint32_t qpn, Time& at) {
    ++port_.counters.context_misses;
    Hbm& hbm = port_.card.bus.hbm();
    if (const auto& victim = cache_.victim({qpn}); victim.valid()) {
      memory_.write(table_ + victim.key.number * kBytes, victim.value.encode());
      hbm.access(kBytes, at);
    }
    at = pipeline_.use(at, hbm.access(kBytes, at) - at);
    return cache_.insert({qpn}, load(qpn));
  }

  PortServices& port_;
  SparseMemory& memory_;
  const std::uint64_t& table_;
  Cache<Context> cache_;
  Resource pipeline_;

  bool evicting_ = false;  // later accesses must wait
  bool resuming_ = false;
  std::optional<Miss> miss_;
  Fifo<Waiting> waiting_;
  TimedEvent filled_{[this] { resume(); }};
};

}  // namespace hblsim::nic
