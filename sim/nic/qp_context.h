// The owner of the QP contexts. They live in HBM, behind one write-back cache for requesters and
// one for responders. Each cache does one access at a time, so a miss holds up those behind it.
#pragma once

#include "sim/core/cache.h"
#include "sim/core/resource.h"
#include "sim/nic/port_core.h"

namespace hblsim::nic {

template <class Context>
class ContextCache {
 public:
  // `table` is the register with the contexts' bus address.
  ContextCache(PortCore& port, const std::uint64_t& table);

  // Moves `at` to the end of the access. The reference holds until the next one.
  Context& access(std::uint32_t qpn, Time& at);
  Context peek(std::uint32_t qpn) const;
  const Resource& pipeline() const { return pipeline_; }

 private:
  std::uint64_t address(std::uint64_t qpn) const;
  Context load(std::uint32_t qpn) const;

  PortCore& port_;
  const std::uint64_t& table_;
  Cache<Context> cache_;
  Resource pipeline_;
  Context absent_;
};

class QpContext : public Callee<RequesterRequest>, public Callee<Visit<ResponderContext>> {
 public:
  explicit QpContext(PortCore& port);

  void accept(RequesterRequest request, Time at) override;
  void accept(Visit<ResponderContext> request, Time at) override;

 private:
  PortCore& port_;
  ContextCache<RequesterContext> requesters_;
  ContextCache<ResponderContext> responders_;
};

}  // namespace hblsim::nic
