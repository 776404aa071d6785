// A traffic file's messages as ring entries: message `repeat` of `work`, on the `member`th of its
// QPs.
#pragma once

#include <cstdint>

#include "formats/abi/descriptors.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress {

// Takes the messages of one end, in the order in which they are posted. For a collective QP it
// gives the entries that the patcher must write.
class GaudiEncoder {
 public:
  GaudiEncoder(Chip chip, std::uint32_t ring_entries) : chip_(chip), ring_entries_(ring_entries) {}

  bench::Entries next(const Work& work, std::size_t member, std::uint64_t repeat);
  std::uint64_t posted() const { return posted_; }

 private:
  Chip chip_;
  std::uint32_t ring_entries_;
  std::uint64_t posted_ = 0;
  std::uint32_t rendezvous_ = 0;
};

// For all the ends of a collective QP at once, less its id and its ports.
formats::abi::Descriptor describe_collective(const Work& work, std::uint64_t repeat);

// A send or a receive entry.
using NextEntry = formats::Bytes<sizeof(formats::next::SendWqe)>;
NextEntry encode_next(const Work& work, std::size_t member, std::uint64_t repeat);

}  // namespace hblsim::stress
