#include "sim/memory/bus.h"

#include <vector>

namespace hblsim {

void Bus::read(std::uint64_t address, std::span<std::uint8_t> into, Time at, Done done) {
  if (!hbm_.contains(address)) return pcie_.read(address, into, at, std::move(done));
  hbm_.bytes().read(address, into);
  const Time end = hbm_.access(into.size(), at);
  if (done) done(end);
}

Time Bus::write(std::uint64_t address, std::span<const std::uint8_t> from, Time at) {
  if (!hbm_.contains(address)) return pcie_.write(address, from, at);
  hbm_.bytes().write(address, from);
  return hbm_.access(from.size(), at);
}

void Bus::read_payload(std::uint64_t address, PayloadPart into, Time at, Done&& done) {
  if (!shares_payload_ || !hbm_.contains(address))
    return read(address, into.to_write(), at, std::move(done));
  hbm_.bytes().read(address, into);
  const Time end = hbm_.access(into.bytes, at);
  if (done) done(end);
}

Time Bus::write_payload(std::uint64_t address, PayloadPart from, Time at) {
  if (!shares_payload_) return write(address, from.to_read(), at);
  if (!hbm_.contains(address)) return pcie_.write_payload(address, from, at);
  hbm_.bytes().write(address, from);
  return hbm_.access(from.bytes, at);
}

void Bus::update(std::uint64_t address, std::uint32_t bytes, Update change, Time at, Done done) {
  if (!hbm_.contains(address)) {
    return pcie_.update(address, bytes, std::move(change), at, std::move(done));
  }
  if (!change) return done(hbm_.access(2 * std::uint64_t{bytes}, at));
  if (const auto in_place = hbm_.bytes().direct(address, bytes); !in_place.empty()) {
    change(in_place);
  } else {
    std::vector<std::uint8_t> copy(bytes);
    hbm_.bytes().read(address, copy);
    change(copy);
    hbm_.bytes().write(address, copy);
  }
  done(hbm_.access(2 * std::uint64_t{bytes}, at));
}

}  // namespace hblsim
