#pragma once

#include "driver_shim/kernel/base/resource_tracker.h"
#include "formats/wqe.h"
#include "sim/config/chip.h"
#include "sim/core/fifo.h"

namespace hblsim::kernel {

// The checker's copy of a QP's entries, from their doorbell until the NIC has finished with them.
struct PostedWork {
  struct Entry {
    std::uint32_t index;
    formats::Bytes<formats::swqe::kWideBytes> send;
    formats::Bytes<formats::rwqe::kBytes> receive;
    AddressRange buffer;  // on this card
    Origin doorbell;
  };

  Fifo<Entry> entries;
  std::uint32_t pi = 0;
  bool started = false;
  bool stopped = false;  // after one warning, since the rest would follow from it
};

}  // namespace hblsim::kernel
