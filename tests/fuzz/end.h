#pragma once

#include <memory>

#include "sim/core/packet.h"
#include "tests/fuzz/guest.h"
#include "tests/fuzz/world.h"

namespace hblsim::fuzz {

// A program with one end of a connection. Setting it up is always valid, and throws if the kernel
// refuses: then an earlier input has spoilt the card.
class End {
 public:
  End(World& world, PortId its_place)
      : guest(std::make_shared<Guest>(world.kernel)), place(its_place) {}
  virtual ~End() = default;

  virtual void connect(const End& peer) = 0;

  // Each of these is what a provider might do, with whatever mistakes the input asks for.
  virtual void request(Choices& choices) = 0;
  virtual void post(Choices& choices, const End& peer) = 0;
  virtual void ring(Choices& choices) = 0;
  virtual void consume(Choices& choices) = 0;
  // Any of the register pages that it has mapped.
  virtual std::uint8_t* register_page(Choices& choices) = 0;

  // A write that this end would take as the first of its connection.
  virtual PacketHeader first_write() const = 0;
  virtual test::Client& client() = 0;

  const std::shared_ptr<Guest> guest;
  const PortId place;
  std::uint32_t qpn = 0;
  std::uint32_t key = 0;
  u64 buffer = 0;  // as WQEs name it
};

// The same choices make two ends that fit each other.
std::unique_ptr<End> make_gaudi_end(World& world, unsigned card, Choices& choices);
std::unique_ptr<End> make_next_end(World& world, unsigned card, Choices& choices);

inline test::Reply must(test::Reply reply) {
  if (reply.error == 0) return reply;
  throw std::runtime_error(fmt::format("a valid request failed with errno {}", reply.error));
}

inline unsigned first_external_port(const World& world) {
  return std::countr_zero(world.cluster.sites().front().external_ports);
}

// The second half of the IPv4-mapped GID, as it lies in memory.
inline u64 gid_tail(PortId place) {
  return u64{__builtin_bswap32(port_ipv4(place.card, place.port))} << 32 | 0xFFFF'0000;
}

}  // namespace hblsim::fuzz
