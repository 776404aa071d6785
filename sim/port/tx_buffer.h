#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "sim/core/resource.h"
#include "sim/port/mac.h"

namespace hblsim::nic {

// Holds each packet in a slice from the moment its payload is asked for until it reaches the wire,
// so that reads for many packets overlap. Packets leave in the order in which they came.
class TxBuffer {
 public:
  using SliceId = std::uint64_t;

  TxBuffer(PortServices& port, Mac& mac);

  bool has_room() const {
    return slices_used_ < port_.params.tx.slices &&
           bytes_used_ + kMaxPayloadBytes <= port_.params.tx.buffer_bytes;
  }

  // What is to be down-converted takes twice the room until it is complete.
  SliceId open(PacketPtr packet, Time at, formats::reduction::DownConvert format = {});
  // For payload that needs no read.
  std::span<std::uint8_t> room_for(SliceId slice);
  // Fills `bytes` of that room from `offset` on. `also` is told of the read's end too.
  void read(SliceId slice, VirtualAddress from, std::uint32_t offset, std::uint32_t bytes, Time at,
            Done also = {});
  // All its reads are issued.
  void close(SliceId slice, Time at) { settle(slice, at); }
  // Spoils the FCS of the QP's packets that still wait for payload. The QP has been taken down,
  // perhaps with its program, and then there is no memory left to read the payload from.
  void abort(std::uint32_t qpn);

  // Called as each packet starts onto the wire, leaving room for another.
  std::function<void(std::uint32_t qpn, bool request)> on_sent;

 private:
  struct Slice {
    PacketPtr packet;
    Time ready;
    unsigned pending = 1;  // reads, and one until it is closed
    formats::reduction::DownConvert down_convert{};
    std::vector<std::uint8_t> unconverted;
  };

  void settle(SliceId slice, Time at);

  PortServices& port_;
  Mac& mac_;
  Fifo<Slice> filling_;
  SliceId filled_ = 0;
  Resource datapath_;
  std::uint32_t slices_used_ = 0;
  std::uint64_t bytes_used_ = 0;
};

}  // namespace hblsim::nic
