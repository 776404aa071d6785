// What the standard QPs and CQs of one context share.
#pragma once

#include <map>
#include <set>

#include "formats/abi/rings.h"
#include "provider/gaudi/objects.h"
#include "provider/gaudi/standard/regions.h"

namespace hblsim::provider {

class StandardPath {
 public:
  // The driver's set-up of a default context.
  static constexpr std::uint32_t kQpsPerPort = 127;
  static constexpr std::uint32_t kMaxWqEntries = 256;

  // The low bits of a standard QP's qp_num are its hardware number, less its port's offset. The
  // rest keep it unique, since those numbers repeat from port to port.
  static constexpr std::uint32_t kHardwareNumberMask = 0xffff;

  StandardPath(Context& context, formats::abi::Generation generation, int accel_fd)
      : context_(context), generation_(generation), regions_(generation, accel_fd) {}

  formats::abi::Generation generation() const { return generation_; }
  Regions& regions() { return regions_; }

  // qp_num is chosen before the QP has a port, and a Gaudi3's hardware numbers depend on the port.
  // So its number travels to the peer as the LID, which the NIC has no other use for.
  std::uint16_t lid(std::uint8_t port) const {
    return generation_ == formats::abi::Generation::kGaudi3 ? port : 0;
  }
  std::uint32_t number_offset(unsigned port) const {
    return formats::abi::qp_number_offset(generation_, port);
  }

  // The port's FIFO, made on first use.
  formats::abi::DoorbellFifo& doorbell(std::uint8_t port);
  // Destroys them in the kernel; their pages stay mapped until this object goes.
  void close_doorbells();

  // Hardware numbers are proposed in rotation, so that a destroyed QP's has time to drain.
  std::uint32_t propose_hardware_number() { return proposals_++ % kQpsPerPort + 1; }
  std::uint32_t take_qp_num(std::uint32_t hardware_number);
  void release_qp_num(std::uint32_t qp_num) { qp_nums_.erase(qp_num); }

 private:
  struct Doorbell {
    Doorbell(Context& context, formats::abi::Generation generation, std::uint8_t port);

    Fifo fifo;
    formats::abi::DoorbellFifo writer;
  };

  Context& context_;
  formats::abi::Generation generation_;
  Regions regions_;
  std::map<std::uint8_t, Doorbell> doorbells_;
  std::uint32_t proposals_ = 0;
  std::set<std::uint32_t> qp_nums_;
};

}  // namespace hblsim::provider
