#include "sim/memory/pcie.h"

#include <algorithm>
#include <utility>

namespace hblsim {

Pcie::Pcie(const CardParams& params, Host host)
    : params_(params),
      host_(std::move(host)),
      in_flight_([this](Request&& request) { arrive(std::move(request)); }) {}

void Pcie::read(std::uint64_t address, std::span<std::uint8_t> into, Time at, Done done) {
  send({Kind::kRead, address, into, std::move(done)}, 0, at);
}

std::unique_ptr<Pcie::Owned> Pcie::room_for(std::size_t bytes) {
  if (spares_.empty()) spares_.push_back(std::make_unique<Owned>());
  std::unique_ptr<Owned> room = std::move(spares_.back());
  spares_.pop_back();
  room->bytes.resize(bytes);
  return room;
}

Time Pcie::write(std::uint64_t address, std::span<const std::uint8_t> from, Time at) {
  if (Payload::is_hollow(from))
    return send_write({Kind::kWrite, address, Payload::hollow(from.size())}, at);
  Request request{.kind = Kind::kWrite, .address = address, .owned = room_for(from.size())};
  request.data = request.owned->bytes;
  std::ranges::copy(from, request.data.begin());
  return send_write(std::move(request), at);
}

Time Pcie::write_payload(std::uint64_t address, PayloadPart from, Time at) {
  if (!params_.lends_payload_to_host) return write(address, from.to_read(), at);
  const std::span data(const_cast<std::uint8_t*>(from.to_read().data()), from.bytes);
  return send_write({Kind::kWrite, address, data, {}, *from.payload}, at);
}

Time Pcie::send_write(Request&& request, Time at) {
  const std::size_t bytes = request.data.size();
  const Time sent = send(std::move(request), bytes, at);
  writing_until_ = std::max(writing_until_, sent + params_.pcie.latency);
  return sent;
}

void Pcie::update(std::uint64_t address, std::uint32_t bytes, Update change, Time at, Done done) {
  Request request{Kind::kUpdate, address, {}, std::move(done), {}, room_for(bytes)};
  request.data = request.owned->bytes;
  request.owned->change = std::move(change);
  send(std::move(request), bytes, at);
}

void Pcie::complete_writes(Time sent, Done done) {
  if (posts_writes_) return done(sent);
  in_flight_.push({.kind = Kind::kFence, .done = std::move(done)}, sent + params_.pcie.latency);
}

void Pcie::after_writes(Done done) {
  if (writing_until_ < now() && at_host_.empty()) return done(now());
  const Time arrival = now() + params_.pcie.latency;
  writing_until_ = std::max(writing_until_, arrival);  // so that later calls keep their order
  in_flight_.push({.kind = Kind::kFence, .done = std::move(done)}, arrival);
}

Time Pcie::link_time(const CardParams& params, std::size_t payload_bytes) {
  const std::size_t tlps =
      payload_bytes == 0 ? 1 : (payload_bytes - 1) / params.pcie.max_payload_bytes + 1;
  return transfer_time(payload_bytes + tlps * params.pcie.overhead_bytes, params.pcie.gbps);
}

Time Pcie::send(Request&& request, std::size_t payload_bytes, Time at) {
  const Time sent = to_host_.use(at, link_time(params_, payload_bytes));
  in_flight_.push(std::move(request), sent + params_.pcie.latency);
  return sent;
}

void Pcie::arrive(Request&& request) {
  if (!at_host_.empty() || !serve(request)) at_host_.push(std::move(request));
}

bool Pcie::serve(Request& request) {
  const bool reads = request.kind == Kind::kRead || request.kind == Kind::kUpdate;
  const bool writes = request.kind == Kind::kWrite || request.kind == Kind::kUpdate;
  const std::span<std::uint8_t> data = request.data;
  if (reads && progress_ == Progress::kNone) {
    progress_ = Progress::kRead;
    read_delay_ = host_(false, request.address, data);
    if (read_delay_ == kNever) return false;
  }
  if (writes && progress_ != Progress::kWritten) {
    progress_ = Progress::kWritten;
    if (reads) std::exchange(request.owned->change, {})(data);
    if (const Time added = host_(true, request.address, data); added != Time{0}) {
      if (added != kNever) resume(added);
      return false;
    }
  }
  progress_ = Progress::kNone;

  if (request.kind == Kind::kWrite) {
    if (request.owned) spares_.push_back(std::move(request.owned));
    return true;
  }
  Time end = now();
  if (reads) {
    end = from_host_.use(end + read_delay_, link_time(params_, data.size())) + params_.pcie.latency;
  }
  if (request.done) request.done(end);
  return true;
}

void Pcie::resume(Time added) {
  if (progress_ == Progress::kRead) read_delay_ = std::exchange(added, Time{0});
  resumed_.schedule_by(now() + added);
}

void Pcie::serve_waiting() {
  while (!at_host_.empty() && serve(at_host_.front())) at_host_.pop();
}

}  // namespace hblsim
