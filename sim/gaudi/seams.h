#pragma once

#include "formats/patcher.h"
#include "sim/gaudi/rings.h"
#include "sim/port/seams.h"

namespace hblsim::gaudi {

// A visit, after the block has checked the doorbell and, if it is good, taken its index.
struct DoorbellVisit {
  std::uint32_t qpn;
  std::uint32_t pi;
  std::uint32_t asid;
  std::function<void(RequesterContext&, QpError, Time)> visit;
};

// A message from a FIFO of `asid`, for the ports of the macro that `macro_ports` has a bit for.
struct PatcherRequest {
  formats::patcher::Message message;
  unsigned macro_ports;
  std::uint32_t asid;
  Time arrived;
  std::function<void(Time)> done;
};

using RequesterRequest = std::variant<nic::Visit<RequesterContext>, DoorbellVisit>;
using FetchRequest = nic::BasicFetchRequest<Rings>;
using CqAppend = nic::BasicCqAppend<Rings>;
using CqRequest = nic::BasicCqRequest<Rings>;

struct Seams : nic::RingSeams<Rings> {
  Seam<RequesterRequest> requester_context;
  Seam<nic::Visit<ResponderContext>> responder_context;
  Seam<PatcherRequest> patcher;
};

}  // namespace hblsim::gaudi
