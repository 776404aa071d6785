// A completion queue. The hardware's belong to one port, so ibv_create_cq makes one on each.
#pragma once

#include <optional>
#include <vector>

#include "provider/gaudi/context.h"
#include "provider/gaudi/standard/completions.h"

namespace hblsim::provider {

class Cq : public ibv_cq {
 public:
  // With `direct`, on its port alone.
  Cq(const Context& owner, int wanted_entries, ibv_comp_channel* completion_channel, int vector,
     const hbldv_cq_attr* direct);

  static Cq& of(ibv_cq* cq) { return *static_cast<Cq*>(cq); }

  KernelObject::Events destroy() { return object_.destroy(); }
  hbldv_query_cq_attr describe();

  // Null unless the provider reads the rings itself.
  Completions* completions() { return completions_ ? &*completions_ : nullptr; }

 private:
  struct Ring {
    Ring(const Kernel& kernel, const hbl::CreateCqReply& from);

    hbl::CreateCqReply reply;
    Mapping entries;
    Mapping producer_index;
    Mapping registers;
  };

  KernelObject create(const Context& owner, int vector, const hbldv_cq_attr* direct);

  std::optional<hbldv_cq_type> direct_type_;
  std::vector<hbl::CreateCqReply> replies_;
  KernelObject object_;
  std::vector<Ring> rings_;
  std::optional<Completions> completions_;
};

}  // namespace hblsim::provider
