#pragma once

#include <cstdint>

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
    Context& qp = access(request.qpn, at);
    request.visit(qp, at);
  }

  // Moves `at` to the end of the access. The reference holds until the next one.
  Context& access(std::uint32_t qpn, Time& at) {
    at = pipeline_.use(at, port_.params.cycles(port_.params.qp_context.hit_cycles));
    if (qpn >= port_.setup.qp_count) return absent_ = {};
    if (Context* cached = cache_.find({qpn})) {
      ++port_.counters.context_hits;
      return *cached;
    }
    return fill(qpn, at);
  }

  Context peek(std::uint32_t qpn) const {
    const Context* cached = cache_.peek({qpn});
    return cached != nullptr ? *cached : load(qpn);
  }

 private:
  static constexpr std::size_t kBytes = sizeof(typename Context::Raw);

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
  Context absent_{};
};

}  // namespace hblsim::nic
