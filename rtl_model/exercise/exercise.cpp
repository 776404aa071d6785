#include "rtl_model/exercise/exercise.h"

#include <algorithm>

#include "rtl_model/exercise/stimulus.h"
#include "sim/core/event_loop.h"

namespace hblsim::rtl {
namespace {

// Later requests all go to one run from reset, in which counts grow large.
constexpr std::uint64_t kRequestsWithResets = 2000;

// A port with no card around it. Addresses translate to themselves, and writes to the host vanish.
struct LonePort : Callee<MmuRequest> {
  explicit LonePort(const CardParams& its_params) : params(its_params) {
    port.seams.mmu.bind(*this);
  }

  void accept(MmuRequest request, Time at) override {
    const auto& asked = std::get<TranslateRequest>(request);
    asked.done({asked.address, std::uint64_t{1} << 30}, at);
  }

  const CardParams& params;
  Log log;
  Probes probes;
  Bus bus{params, [this](bool write, std::uint64_t address, std::span<std::uint8_t> data) {
            if (!write) stimulus->read(address, data);
            return Time{0};
          }};
  SyncObjects sync_objects{*params.chip, [](std::uint32_t) {}};
  AddressSpaces spaces{params.chip};
  nic::CardServices card{params, log, probes, bus, sync_objects, spaces};
  nic::PortServices port{kAlone, card};
  gaudi::QpTable qps{port};
  std::unique_ptr<Stimulus> stimulus;  // last, since its destructor reads the others
};

std::unique_ptr<Stimulus> make_stimulus(std::string_view block, const Environment& environment) {
  if (block == "qp_context") return qp_context_stimulus(environment);
  if (block == "wqe_fetch") return wqe_fetch_stimulus(environment);
  return block == "mmu" ? mmu_stimulus(environment) : cq_writer_stimulus(environment);
}

}  // namespace

Exercise::Exercise(Harness& harness, std::string_view block, const BlockType& type,
                   const hblsim_rtl_plugin& plugin, Device& device, const CardParams& params)
    : harness_(harness),
      block_(block),
      type_(type),
      plugin_(plugin),
      params_(params),
      alone_{device},
      random_(device.random.bits()),
      points_(block) {
  type.check_ports(device.instance);
  for (Pin& pin : device.instance.pins()) pin.count_toggles();
}

Hits Exercise::run(std::uint64_t requests) {
  for (std::uint64_t sent = 0; sent < requests && !harness_.mismatch();) {
    const bool last = sent >= kRequestsWithResets || !harness_.randomise;
    const std::uint64_t planned = 1 + random_.below(random_.pick({16, 64, 64, 256, 256, 1500}));
    const std::uint64_t count = last ? requests - sent : std::min(planned, requests - sent);
    run_from_reset(count, last);
    sent += count;
  }
  return points_.all(alone_.device.instance, params_.chip->chip);
}

void Exercise::choose_timing() {
  params_.pcie.latency = params_.cycles(random_.pick({0, 0, 1, 5, 200}));
  params_.hbm.latency = params_.pcie.latency;
  const std::uint64_t percent = random_.pick({0, 0, 5, 25, 50, 80});
  alone_.stall = {};
  alone_.sole_stall = random_.one_in(24) ? std::optional(random_.below(60)) : std::nullopt;
  if (percent == 0) return;
  alone_.stall = [percent, &random = alone_.device.random] { return random.below(100) < percent; };
}

void Exercise::run_from_reset(std::uint64_t requests, bool last) {
  simulate(params_.cycles(8));
  LonePort lone(params_);
  lone.stimulus = make_stimulus(block_, {random_, points_, params_, lone.spaces, lone.qps, alone_,
                                         before_reset_, harness_.randomise, last});
  const std::unique_ptr<Socket> socket =
      type_.install({harness_, lone.qps, block_, plugin_, &alone_});

  while (requests != 0 && !harness_.mismatch()) {
    choose_timing();
    lone.stimulus->while_idle();
    const bool pressed = alone_.sole_stall.has_value();
    const std::uint64_t burst = std::min(requests, pressed ? 96 : 1 + random_.any_length(6));
    const unsigned gap_bits = random_.one_in(2) || pressed ? 0 : 4;
    Time at = now();
    for (std::uint64_t i = 0; i < burst; ++i) {
      lone.stimulus->send(at);
      at += params_.cycles(random_.any_length(gap_bits));
    }
    requests -= burst;
    if (requests == 0 && !last && random_.one_in(2)) {
      // Stalls keep its queues and output registers full.
      if (random_.one_in(2))
        alone_.stall = [&random = alone_.device.random] { return !random.one_in(4); };
      simulate(params_.cycles(2 + random_.below(3 * burst)));
      return points_.hit("reset_at_work");
    }
    simulate_until_idle(kNever);
  }
  if (last || harness_.mismatch()) return;
  lone.stimulus->prepare_for_reset();
  simulate_until_idle(kNever);
}

}  // namespace hblsim::rtl
