#pragma once

#include "sim/port/context_cache.h"

namespace hblsim::nic {

// The owner of a Gaudi port's QP contexts, with one cache for requesters and one for responders.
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
