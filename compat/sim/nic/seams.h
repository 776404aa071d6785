// A Gaudi's seams, by their names in release 0.1.
#pragma once

#include "sim/core/alarm.h"
#include "sim/gaudi/seams.h"

namespace hblsim::nic {

using gaudi::CqAppend;
using gaudi::CqRequest;
using gaudi::DoorbellVisit;
using gaudi::FetchRequest;
using gaudi::RequesterRequest;
using Turn = BasicTurn<gaudi::Rings>;

struct Seams : CommonSeams, gaudi::Seams {};

}  // namespace hblsim::nic
