// A design with only an AXI-Stream pair. It gets a port's MAC, cable and addresses, and nothing
// from the host.
#include <algorithm>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/port/ethernet.h"
#include "rtl_model/port/whole_port.h"
#include "sim/card.h"
#include "sim/config/site.h"

namespace hblsim::rtl {
namespace {

struct Addresses {
  Instance& rtl;
  Signal mac{rtl, "mac_i", Signal::kOptionalInput, 48};
  Signal ipv4{rtl, "ipv4_i", Signal::kOptionalInput, 32};
};

std::optional<std::uint64_t> mac_of(std::uint32_t ipv4) {
  for (unsigned card = 0; card < kMaxCards; ++card) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      if (port_ipv4(card, port) == ipv4) return port_mac(card, port);
    }
  }
  return std::nullopt;
}

// RFC 826. On a real card the host's network stack would answer, and the model has none.
std::optional<std::vector<std::uint8_t>> answer_arp(Probe::Raw request) {
  constexpr std::array<std::uint8_t, 10> kRequest{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 1};
  constexpr std::size_t kSource = 6, kType = 12, kSender = 22, kTarget = 32, kEnd = 42;
  constexpr std::size_t kMacBytes = 6, kPairBytes = 10;
  if (request.size() < kEnd ||
      !std::ranges::equal(request.subspan(kType, kRequest.size()), kRequest))
    return std::nullopt;
  std::uint32_t wanted = 0;
  for (const std::uint8_t byte : request.subspan(kTarget + kMacBytes, 4))
    wanted = wanted << 8 | byte;
  const std::optional<std::uint64_t> mac = mac_of(wanted);
  if (!mac) return std::nullopt;

  std::vector<std::uint8_t> reply(request.begin(), request.begin() + kEnd);
  reply.resize(formats::roce::kMinFrameBytes - formats::roce::kFcsBytes);
  std::swap_ranges(&reply[kSender], &reply[kSender + kPairBytes], &reply[kTarget]);
  for (std::size_t i = 0; i < kMacBytes; ++i) {
    reply[i] = request[kSender + i];
    reply[kSource + i] = reply[kSender + i] = static_cast<std::uint8_t>(*mac >> (40 - 8 * i));
  }
  reply[kSender - 1] = 2;  // the operation
  return reply;
}

class Partner final : public Socket, nic::StandIn, Callee<PacketPtr> {
 public:
  Partner(Harness& harness, nic::Port& port, const hblsim_rtl_plugin& plugin)
      : harness_(harness), port_(port), plugin_(plugin) {
    const PortId id = port.services.id;
    port.services.setup = {
        .open = 1, .mac = port_mac(id.card, id.port), .ipv4 = port_ipv4(id.card, id.port)};
    port.stand_in = this;
    port.services.seams.rx.bind(*this);
    start_.schedule_by(now());
  }

 private:
  // Not before the run does, so that those who watch it are in place.
  void start() {
    design_.emplace(harness_, port_, "partner", plugin_);
    ethernet_.emplace(*design_, port_).on_other_traffic = [this](Probe::Raw frame) {
      if (auto reply = answer_arp(frame)) return ethernet_->deliver(*std::move(reply));
      port_.services.card.log.note(
          "other traffic",
          "the partner sends frames that are neither RoCE v2 nor ARP; they are dropped");
    };
    const Addresses own{design_->rtl()};
    own.mac.set(port_.services.setup.mac);
    own.ipv4.set(port_.services.setup.ipv4);
  }

  void accept(PacketPtr packet, Time at) override {
    if (ethernet_) ethernet_->deliver(std::move(packet), at);
  }
  void write_card_block(std::uint64_t /*address*/, Probe::Raw /*data*/) override {}
  bool write_block(std::uint64_t /*offset*/, Probe::Raw /*data*/) override { return true; }
  void store(formats::regs::UserSlot /*slot*/, Probe::Raw /*data*/) override {
    port_.services.warn("store to a partner",
                        "a partner has this port's place, so a store to its registers is dropped");
  }

  Harness& harness_;
  nic::Port& port_;
  const hblsim_rtl_plugin& plugin_;
  std::optional<Design> design_;
  std::optional<Ethernet> ethernet_;
  TimedEvent start_{[this] { start(); }};
};

}  // namespace

void check_partner(Instance& rtl) {
  const Stall none;
  [[maybe_unused]] const Design::Pins pins{rtl};
  [[maybe_unused]] const StreamPins streams(rtl, none);
  [[maybe_unused]] const Addresses addresses{rtl};
}

std::unique_ptr<Socket> install_partner(Harness& harness, Card& card, unsigned port,
                                        const hblsim_rtl_plugin& plugin) {
  return std::make_unique<Partner>(harness, card.core(port), plugin);
}

}  // namespace hblsim::rtl
