// What a message of the direct patcher means for one port's QP. Plain C++, with no time.
#pragma once

#include <string_view>

#include "formats/patcher.h"
#include "sim/gaudi/chip_rules.h"

namespace hblsim::descriptor {

using formats::patcher::Message;

// Whether the message is for that port of the card.
bool concerns(const Message& message, unsigned port);

// Whether it changes the context and makes no WQE.
bool sets_rank(const Message& message);
void set_rank(const Message& message, unsigned port, RequesterContext& qp);

struct Wqe {
  formats::Bytes<formats::swqe::kWideBytes> send{};
  std::size_t send_bytes = 0;  // a rendezvous' sender leaves the rest to its peer
  formats::Bytes<formats::rwqe::kBytes> receive{};
  bool asks_peer = false;
  // If set, there is no WQE: it names something whose outcome is not public.
  std::string_view refused;
};

// The entries for the slot at the QP's producer index.
Wqe make_wqe(const Message& message, unsigned port, const RequesterContext& qp,
             const QueueFacts& queue, const ChipRules& rules);

}  // namespace hblsim::descriptor
