#include "sim/card.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "sim/card_initiator.h"
#include "sim/card_parts.h"
#include "sim/config/text.h"

namespace hblsim {
namespace {

bool enables_every_byte(const tlm::tlm_generic_payload& access) {
  if (access.get_byte_enable_ptr() == nullptr) return true;
  const std::span enables(access.get_byte_enable_ptr(), access.get_byte_enable_length());
  return !enables.empty() &&
         std::ranges::all_of(enables, [](std::uint8_t each) { return each == TLM_BYTE_ENABLED; });
}

}  // namespace

Card::Card(const sc_core::sc_module_name& name, unsigned index, const CardParams& params, Log& log,
           Probes& probes)
    : sc_module(name), index_(index), params_(params), log_(log), probes_(probes) {
  if (sc_core::sc_get_time_resolution().to_string() != "1 ps") {
    throw std::invalid_argument("a card needs SystemC's default time resolution of 1 ps, not " +
                                sc_core::sc_get_time_resolution().to_string());
  }
  initiator_ =
      std::make_unique<DmaInitiator>(dma, [this](const DmaResult& result) { finish_dma(result); });
  power_on();
  registers.register_b_transport(this, &Card::access_registers);
  registers.register_transport_dbg(this, &Card::debug_registers);
  dma.register_invalidate_direct_mem_ptr(this, &Card::invalidate_dmi);
}

Card::~Card() = default;

void Card::power_on() {
  const auto host = [this](bool write, std::uint64_t address, std::span<std::uint8_t> data) {
    return start_dma({write, address, data});
  };
  parts_ = std::make_unique<CardParts>(index_, params_, log_, probes_, host,
                                       [this](unsigned vector) { interrupt.write(vector); });
  parts_->bus().pcie().post_writes(writes_ == DmaWrites::kPosted);
  for (unsigned port = 0; port < plugs_.size(); ++port) plugs_[port].mac = &core(port).mac;
}

void Card::reset() {
  if (ModelEvents::inside()) {
    throw std::logic_error(
        "a card cannot be reset from within one of the model's events, such as an interrupt "
        "handler; notify a process of your own, and reset it from there");
  }
  std::erase_if(reset_hooks_, [](const auto& hook) { return hook.expired(); });
  for (const auto& hook : reset_hooks_) hook.lock()->release();
  initiator_->abandon();
  parts_.reset();
  power_on();
  for (unsigned port = 0; port < plugs_.size(); ++port) {
    const Plug& plug = plugs_[port];
    if (plug.cable == nullptr) continue;
    core(port).mac.plug(*plug.cable);
    core(port).mac.set_link(plug.up);
    if (!plug.up) continue;
    // A pause lasts until it is lifted, and the port no longer knows whether it asked for one.
    PacketPtr lift = make_packet();
    lift->kind = PacketKind::kPause;
    lift->destination_mac = formats::roce::kPauseMac;
    plug.cable->receive(std::move(lift), now() + params_.mac.latency);
  }
  for (const auto& fault : faults_) fault();
  for (const auto& hook : reset_hooks_) hook.lock()->attach();
}

std::shared_ptr<void> Card::on_reset(ResetHook hook) {
  auto owned = std::make_shared<ResetHook>(std::move(hook));
  reset_hooks_.push_back(owned);
  return owned;
}

void Card::access_registers(tlm::tlm_generic_payload& access, sc_core::sc_time& delay) {
  if (!enables_every_byte(access)) {
    return access.set_response_status(tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
  }
  std::span data(access.get_data_ptr(), access.get_data_length());
  if (intercept_registers &&
      intercept_registers(access.is_write(), access.get_address(), data, Time{delay.value()})) {
    return access.set_response_status(tlm::TLM_OK_RESPONSE);
  }
  // Many initiators leave the width at 0, and mean no streaming.
  const std::size_t width =
      access.get_streaming_width() == 0 ? data.size() : access.get_streaming_width();
  bool done = true;
  do {
    const std::span beat = data.first(std::min(width, data.size()));
    if (access.is_read()) done = parts_->read(access.get_address(), beat);
    if (access.is_write())
      done = parts_->write(access.get_address(), beat, now() + Time{delay.value()});
    data = data.subspan(beat.size());
  } while (done && !data.empty());
  access.set_response_status(done ? tlm::TLM_OK_RESPONSE : tlm::TLM_ADDRESS_ERROR_RESPONSE);
}

// A write to a register would have effects, so only HBM takes one.
unsigned Card::debug_registers(tlm::tlm_generic_payload& access) {
  const std::span data(access.get_data_ptr(), access.get_data_length());
  const bool done = access.is_read()
                        ? parts_->read(access.get_address(), data)
                        : access.is_write() && parts_->write_hbm(access.get_address(), data);
  return done ? access.get_data_length() : 0;
}

DmaServer Card::serve_dma(DmaServer server, DmaWrites writes) {
  writes_ = writes;
  parts_->bus().pcie().post_writes(writes == DmaWrites::kPosted);
  return std::exchange(server_, std::move(server));
}

Time Card::start_dma(const DmaAccess& access) {
  access_ = access;
  const std::optional<DmaResult> result = server_ ? server_(access) : initiator_->start(access);
  if (!result) return kNever;
  conclude_dma(*result);
  return result->delay;
}

void Card::finish_dma(const DmaResult& result) {
  conclude_dma(result);
  parts_->bus().pcie().resume(result.delay);
}

void Card::conclude_dma(const DmaResult& result) {
  const DmaAccess& access = access_;
  if (!result.error.empty()) {
    if (!access.write) std::ranges::fill(access.data, 0);
    parts_->record_fault({formats::regs::kKernelAsid, access.address});
    log_.warn(access.write ? "bus fault on a write" : "bus fault on a read", [&] {
      return fmt::format("hbl_{}: bus fault: the {} of {} bytes at bus address {:#x} got {}, so {}",
                         index_, access.write ? "write" : "read", access.data.size(),
                         access.address, result.error,
                         access.write ? "it is dropped" : "it gives zeros");
    });
  }
  probes_.tell(&Probe::dma, index_, access.write, access.address, Probe::Raw(access.data), now());
}

void Card::invalidate_dmi(sc_dt::uint64 first, sc_dt::uint64 last) {
  initiator_->invalidate(first, last);
}

FrameSink& Card::input(unsigned port) { return plugs_.at(port); }

FrameSink& Card::connect(unsigned port, FrameSink& cable) {
  plugs_.at(port).cable = &cable;
  plugs_[port].up = true;
  parts_->port(port).mac.plug(cable);
  return input(port);
}

void Card::set_link(unsigned port, bool up) {
  plugs_.at(port).up = up;
  parts_->port(port).mac.set_link(up);
}

const formats::regs::PortCounters& Card::counters(unsigned port) const {
  return parts_->port(port).services.counters;
}

std::vector<std::string> Card::waiting_qps() const { return parts_->waiting_qps(); }

void Card::peek_registers(std::uint64_t address, std::span<std::uint8_t> into) {
  parts_->read(address, into);
}

void Card::peek_memory(std::uint64_t bus_address, std::span<std::uint8_t> into) {
  Hbm& hbm = parts_->bus().hbm();
  if (hbm.contains(bus_address)) return hbm.bytes().read(bus_address, into);
  if (!server_) return initiator_->peek(bus_address, into);
  server_({false, bus_address, into});
}

nic::Port& Card::core(unsigned port) { return parts_->port(port); }

void Card::inject(std::function<void()> fault) {
  fault();
  faults_.push_back(std::move(fault));
}

void Card::stall(unsigned port, std::string_view engine, std::function<Time()> hold) {
  // An engine may have several seams, and `hold` may be counting.
  const auto shared = [one = std::make_shared<nic::Port::Hold>(std::move(hold))] {
    return (*one)();
  };
  inject([this, port, engine = std::string(engine), shared] {
    if (!core(port).stall(engine, shared)) {
      throw std::invalid_argument(fmt::format("no engine is named '{}'", engine));
    }
  });
}

void Card::fail_translations(unsigned port, std::function<bool()> fails) {
  inject(
      [this, port, fails = std::move(fails)] { core(port).services.dma.fail_translations(fails); });
}

void report_to_systemc(std::string_view line) {
  // "hblsim: [TIME] LABEL: MESSAGE". A report has a time of its own.
  const std::string_view rest = trim(line.substr(line.find(']') + 1));
  const std::string label(rest.substr(0, rest.find(':')));
  const std::string message(trim(rest.substr(rest.find(':') + 1)));
  const std::string type = "/hblsim/" + label;
  if (label == "warning" || label == "refusal") {
    SC_REPORT_WARNING(type.c_str(), message.c_str());
  } else {
    SC_REPORT_INFO(type.c_str(), message.c_str());
  }
}

}  // namespace hblsim
