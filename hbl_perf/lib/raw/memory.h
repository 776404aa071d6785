// Memory that a Gaudi's NIC can reach. There are no memory regions: a WQE holds device virtual
// addresses, which the accel device hands out.
#pragma once

#include "hbl_perf/lib/raw/card.h"

namespace hbl {

class Buffer : public transport::Buffer {
 public:
  // Host memory is page-aligned and zeroed.
  Buffer(const Card& card, Memory kind, std::size_t bytes);
  ~Buffer() override;

  // Takes the buffer from the NIC; host() stays valid.
  void unmap();

 private:
  void map_host();
  void map_device();
  void release();

  const Card& card_;
  std::uint64_t device_handle_ = 0;
};

}  // namespace hbl
