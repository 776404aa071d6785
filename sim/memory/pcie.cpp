#include "sim/memory/pcie.h"

#include <utility>

namespace hblsim {

Pcie::Pcie(const CardParams& params, Host host)
    : params_(params),
      host_(std::move(host)),
      in_flight_([this](Request request) { arrive(std::move(request)); }) {}

void Pcie::read(std::uint64_t address, std::span<std::uint8_t> into, Time at, Done done) {
  send({.address = address, .into = into, .done = std::move(done)}, 0, at);
}

Time Pcie::write(std::uint64_t address, std::span<const std::uint8_t> from, Time at) {
  Request request{.address = address};
  if (!spare_buffers_.empty()) {
    request.data = std::move(spare_buffers_.back());
    spare_buffers_.pop_back();
  }
  request.data.assign(from.begin(), from.end());
  return send(std::move(request), from.size(), at);
}

void Pcie::update(std::uint64_t address, std::uint32_t bytes, Update change, Time at, Done done) {
  send({address, {}, std::vector<std::uint8_t>(bytes), std::move(change), std::move(done)}, bytes,
       at);
}

Time Pcie::link_time(const CardParams& params, std::size_t payload_bytes) {
  const std::size_t tlps =
      payload_bytes == 0 ? 1 : (payload_bytes - 1) / params.pcie.max_payload_bytes + 1;
  return transfer_time(payload_bytes + tlps * params.pcie.overhead_bytes, params.pcie.gbps);
}

Time Pcie::send(Request request, std::size_t payload_bytes, Time at) {
  const Time sent = to_host_.use(at, link_time(params_, payload_bytes));
  in_flight_.push(std::move(request), sent + params_.pcie.latency);
  return sent;
}

void Pcie::arrive(Request request) {
  if (!request.data.empty() && !request.change) {
    host_(true, request.address, request.data);
    spare_buffers_.push_back(std::move(request.data));
    return;
  }
  const std::span<std::uint8_t> data = request.change ? request.data : request.into;
  const Time answered = now() + host_(false, request.address, data);
  if (request.change) {
    request.change(data);
    host_(true, request.address, data);
  }
  const Time back =
      from_host_.use(answered, link_time(params_, data.size())) + params_.pcie.latency;
  if (request.done) request.done(back);
}

}  // namespace hblsim
