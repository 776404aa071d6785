// Frames from a peer that keeps no rule. A port takes decoded fields, so each field here has any
// value that its width on the wire allows.
#include "sim/card.h"
#include "sim/core/psn.h"
#include "sim/probes/frame.h"
#include "tests/fuzz/session.h"

namespace hblsim::fuzz {
namespace {

using namespace std::chrono_literals;
namespace roce = formats::roce;

roce::Opcode choose_opcode(Choices& choices, roce::Service usual) {
  using enum roce::Operation;
  roce::Opcode opcode{usual, choices.pick({kWrite, kSend, kRead, kReadResponse, kAck, kAtomicAck,
                                           kCompareSwap, kFetchAdd})};
  if (choices.rarely())
    opcode.service = choices.pick({roce::Service::kRc, roce::Service::kUd, roce::Service::kXrc});
  const bool carries_data = opcode.is(kWrite) || opcode.is(kSend);
  if (carries_data || opcode.is(kReadResponse)) {
    opcode.first = !choices.flag();
    opcode.last = !choices.flag();
  }
  opcode.immediate = carries_data && opcode.last && choices.flag();
  return opcode;
}

void change_field(PacketHeader& packet, Choices& choices) {
  using enum PacketKind;
  namespace reduction = formats::reduction;
  const auto word = [&] { return choices.number<std::uint32_t>(); };
  switch (choices.below(20)) {
    case 0:
      packet.kind = choices.pick({kWrite, kAck, kAtomicAck, kFetchAdd, kStrideWrite,
                                  kWriteRendezvous, kReadRendezvous, kStandard});
      break;
    case 1:
      packet.standard.opcode = choose_opcode(choices, packet.standard.opcode.service);
      break;
    case 2:
      packet.psn = (packet.psn + word()) & psn::kMask;
      break;
    case 3:
      packet.destination_qpn = word() & psn::kMask;
      break;
    case 4:
      packet.address = (choices.flag() ? 0 : packet.address) + choices.number();
      break;
    case 5:
      packet.key += word();
      break;
    case 6:
      packet.message_bytes = word();
      break;
    case 7:
      packet.payload_bytes = word() % (kMaxPayloadBytes + 1);
      break;
    case 8:
      packet.message_bytes = packet.payload_bytes = choices.pick({0U, 8U, 256U, 1024U, 4096U});
      break;
    case 9:
      packet.reduction = {static_cast<reduction::Type>(choices.below(16)),
                          static_cast<reduction::Operation>(choices.below(8)),
                          static_cast<reduction::Rounding>(choices.below(4))};
      break;
    case 10:
      packet.signal = choices.any<RemoteSignal>();
      break;
    case 11:
      packet.kind = kStrideWrite;
      packet.stride = {{64, 256}, {2, 2}, 16};
      choices.perhaps_spoil(raw(packet.stride));
      packet.stride_offset = choices.usually(0U);
      break;
    case 12:
      packet.syndrome = choices.any<std::uint8_t>();
      break;
    case 13:
      packet.consumer_index = word();
      break;
    case 14:
      packet.atomic_value = word();
      packet.standard.compare = choices.number();
      packet.standard.atomic_value = choices.number();
      break;
    case 15:
      packet.standard.srq = word() & psn::kMask;
      packet.standard.qkey = choices.usually(packet.standard.qkey);
      packet.standard.msn = word() & psn::kMask;
      break;
    case 16:
      packet.ecn_marked = true;
      packet.ecn_count = choices.any<std::uint8_t>();
      break;
    case 17:
      packet.corrupted = choices.rarely();
      packet.destination_mac = choices.pick({packet.destination_mac, kBroadcastMac, u64{1}});
      break;
    default:
      packet.ack_request = packet.standard.solicited = !packet.ack_request;
  }
}

class Stranger {
 public:
  Stranger(Session& session, Choices& choices) : session_(session), choices_(choices) {}

  void send() {
    End& end = session_.choose_end();
    const PacketPtr packet = make_packet();
    static_cast<PacketHeader&>(*packet) = choose_model(end);
    packet->destination_mac = port_mac(end.place.card, end.place.port);
    packet->journey = {};
    for (unsigned left = choices_.below(4); left > 0; --left) change_field(*packet, choices_);
    std::ranges::fill(packet->payload(), 0);
    choices_.perhaps_spoil(packet->payload().first(std::min(packet->payload_bytes, 32U)));
    encode_frame(*packet);  // as a capture would

    const u64 refused = refusals(end);
    const u64 written = end.guest->buffer_writes;
    for (unsigned left = choices_.rarely() ? 40 : 1; left > 0; --left) {
      input_of(end).receive(clone(*packet), now());
      packet->psn = psn::add(packet->psn, 1);
    }
    session_.wait(choices_.pick<Time>({4us, 0us}));
    if (refusals(end) != refused) {
      ++tally.refused;
    } else if (end.guest->buffer_writes != written) {
      ++tally.accepted;
    }
  }

  void pause(const End& end, bool on) {
    PacketPtr packet = make_packet();
    packet->kind = PacketKind::kPause;
    packet->pause_on = on;
    input_of(end).receive(std::move(packet), now());
  }

  Tally tally;

 private:
  FrameSink& input_of(const End& end) const {
    return session_.world.cluster.card(end.place.card).input(end.place.port);
  }

  u64 refusals(const End& end) const {
    const formats::regs::PortCounters& counted = session_.world.cluster.counters(end.place);
    return counted.rx_checksum_errors + counted.rx_unknown_qp + counted.stale_acks +
           counted.duplicate_psns + counted.out_of_sequence_psns + counted.qp_errors;
  }

  // The next write, a frame that was really sent, or an answer to one.
  PacketHeader choose_model(const End& end) {
    const auto& frames = session_.world.frames;
    PacketHeader packet = end.first_write();
    if (frames.empty() || !choices_.flag()) {
      packet.psn = psn::add(packet.psn, writes_.at(end.place.card)++);
      return packet;
    }
    const auto& [sender, seen] = frames[frames.size() - 1 - choices_.below(frames.size())];
    if (sender.card != end.place.card) return seen;
    if (packet.kind != PacketKind::kStandard) packet.kind = PacketKind::kAck;
    packet.standard.opcode.operation = roce::Operation::kAck;
    packet.psn = seen.psn;
    packet.payload_bytes = 0;
    return packet;
  }

  Session& session_;
  Choices& choices_;
  std::array<std::uint32_t, 2> writes_{};
};

}  // namespace

Tally packets(Input input) {
  Choices choices(input);
  Session session(World::choose(choices), choices);
  Stranger stranger(session, choices);
  while (choices.left()) {
    const unsigned what = choices.below(32);
    if (what < 18) {
      stranger.send();
    } else if (what < 30) {
      session.use_queues();
    } else if (what == 30) {
      const End& end = session.choose_end();
      stranger.pause(end, choices.flag());
    } else {
      session.call_driver();
    }
  }
  const End& end = session.choose_end();
  stranger.pause(end, false);
  stranger.pause(session.peer_of(end), false);
  session.finish();
  return stranger.tally;
}

}  // namespace hblsim::fuzz
