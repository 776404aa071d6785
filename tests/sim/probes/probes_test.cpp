#include <gtest/gtest.h>

#include <functional>

#include "sim/probes/active_time.h"
#include "sim/probes/capture.h"
#include "sim/probes/frame.h"
#include "sim/probes/frame_decoder.h"
#include "sim/probes/trace_hash.h"
#include "sim/probes/trace_log.h"
#include "tests/support/command.h"
#include "tests/support/refusal.h"

namespace hblsim {
namespace {

using namespace std::chrono_literals;
using Bytes = std::vector<std::uint8_t>;

Bytes from_hex(std::string text) {
  std::erase(text, ' ');
  Bytes bytes;
  for (std::size_t i = 0; i < text.size(); i += 2) {
    bytes.push_back(static_cast<std::uint8_t>(std::stoi(text.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

PacketPtr packet_of(PacketKind kind, std::uint32_t payload_bytes = 0) {
  PacketPtr packet = make_packet();
  packet->kind = kind;
  packet->source_mac = port_mac(0, 1);
  packet->destination_mac = kBroadcastMac;
  packet->source_ip = port_ipv4(0, 1);
  packet->destination_ip = port_ipv4(1, 1);
  packet->destination_qpn = 0x123;
  packet->psn = 0xABCDEF;
  packet->payload_bytes = payload_bytes;
  std::ranges::fill(packet->payload(), 0x5A);
  return packet;
}

TEST(Icrc, ReproducesKnownFrames) {
  // A congestion notification from a ConnectX-4 Lx, as in Scapy's tests, and an XRC send.
  EXPECT_EQ(icrc(from_hex("45c2003c718c4000401191610a0011010a001201 000012b700280000"
                          "8100ffff4000011800000000 00000000000000000000000000000000"),
                 28),
            0x2A00FD82U);
  EXPECT_EQ(icrc(from_hex("45000034000040004011b6b5c0000201c0000202 c00012b700200000"
                          "a410ffff0000001180ffffff 0000002a 68626c00"),
                 28),
            0x5EC7D39AU);
}

TEST(Frame, IsAsLongAsTheModelChargesFor) {
  for (const PacketKind kind :
       {PacketKind::kWrite, PacketKind::kAck, PacketKind::kAtomicAck, PacketKind::kFetchAdd,
        PacketKind::kStrideWrite, PacketKind::kWriteRendezvous, PacketKind::kReadRendezvous,
        PacketKind::kPause}) {
    for (unsigned extras = 0; extras < 16; ++extras) {
      for (const std::uint32_t bytes : {0, 1, 2, 3, 4, 8191, 8192}) {
        const PacketPtr packet = packet_of(kind, bytes);
        if ((extras & 1) != 0) packet->signal.emplace();
        if ((extras & 2) != 0) packet->consumer_index = 1;
        if ((extras & 4) != 0) packet->encap = {0, (extras & 8) != 0 ? 8224U : 0, 47, 12};
        ASSERT_EQ(encode_frame(*packet).size() + 4, packet->frame_bytes())
            << static_cast<int>(kind) << " " << extras << " " << bytes;
      }
    }
  }
}

TEST(Frame, DecodesToWhatEncodesTheSameBytes) {
  const auto expect_round_trip = [](Packet& packet, Dialect dialect) {
    packet.address = 0x1'2345'6789'ABCD;
    packet.key = 0x11223344;
    packet.message_bytes = 70'001;
    packet.atomic_value = packet.standard.immediate = 0x55667788;
    packet.standard.atomic_value = packet.standard.compare = 0x0102'0304'0506'0708;
    packet.dscp = 26;
    const Bytes frame = encode_frame(packet);
    ASSERT_TRUE(is_roce_or_pause(frame));
    const PacketPtr decoded = decode_frame(frame, dialect);
    EXPECT_EQ(decoded->kind, packet.kind);
    EXPECT_EQ(encode_frame(*decoded), frame) << static_cast<int>(packet.kind);
  };
  for (const PacketKind kind :
       {PacketKind::kWrite, PacketKind::kAck, PacketKind::kAtomicAck, PacketKind::kFetchAdd,
        PacketKind::kStrideWrite, PacketKind::kWriteRendezvous, PacketKind::kReadRendezvous,
        PacketKind::kPause}) {
    for (unsigned extras = 0; extras < 32; ++extras) {
      const PacketPtr packet = packet_of(kind, extras);
      packet->stride = {{8, 64, 512, 4096}, {3, 2, 5, 7}, 4};
      packet->stride_offset = 4 * 3 * 2 * 5 + 27;
      packet->pause_on = extras % 2 == 0;
      if ((extras & 1) != 0) packet->signal = {0xC000'0001, 77};
      if ((extras & 2) != 0) packet->consumer_index = 9;
      if ((extras & 4) != 0) packet->encap = {0, (extras & 8) != 0 ? 8224U : 0, 47, 12, {1, 2, 3}};
      if ((extras & 16) != 0 && packet->is_request())
        packet->reduction = {formats::reduction::Type::kBf16, formats::reduction::Operation::kMax};
      expect_round_trip(*packet, Dialect::kGaudi);
    }
  }
  namespace roce = formats::roce;
  using enum roce::Operation;
  for (const auto service : {roce::Service::kRc, roce::Service::kUd, roce::Service::kXrc}) {
    for (const auto operation :
         {kSend, kWrite, kRead, kReadResponse, kAck, kAtomicAck, kFetchAdd}) {
      const bool splits = operation == kSend || operation == kWrite;
      for (unsigned form = 0; form < (splits ? 6 : operation == kReadResponse ? 4 : 1); ++form) {
        const PacketPtr packet = packet_of(PacketKind::kStandard, 5);
        packet->standard.opcode = {service, operation, form % 2 == 0, (form & 2) == 0, form >= 4};
        expect_round_trip(*packet, Dialect::kStandard);
      }
    }
  }
}

TEST(Frame, ThatIsMalformedIsRefusedByItsFault) {
  const Bytes good = encode_frame(*packet_of(PacketKind::kWrite, 100));
  const auto refusal = [](const Bytes& frame) -> std::string {
    try {
      decode_frame(frame, Dialect::kGaudi);
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
    return "accepted";
  };
  for (const auto& [offset, words] : std::initializer_list<std::pair<std::size_t, const char*>>{
           {12, "not IPv4"}, {24, "checksum"}, {39, "UDP length"}, {42, "opcode"}, {90, "ICRC"}}) {
    Bytes frame = good;
    frame[offset] ^= 0x40;
    EXPECT_NE(refusal(frame).find(words), std::string::npos) << refusal(frame);
  }
  for (auto end = good.begin(); end != good.end(); ++end) {
    EXPECT_NE(refusal({good.begin(), end}), "accepted");
  }
}

TEST(Frame, ACnpIsAsAConnectXSendsIt) {
  const PacketPtr cnp = make_packet();
  cnp->kind = PacketKind::kCnp;
  cnp->destination_qpn = 0x118;
  const Bytes frame = encode_frame(*cnp);
  EXPECT_EQ(frame.size() + 4, cnp->frame_bytes());
  EXPECT_EQ(Bytes(frame.begin() + 42, frame.end() - 4),
            from_hex("8100ffff4000011800000000 00000000000000000000000000000000"));
  EXPECT_EQ(decode_frame(frame, Dialect::kStandard)->kind, PacketKind::kCnp);
}

TEST(Frame, EndsInTheCrcThatGzipFinds) {
  const PacketPtr packet = packet_of(PacketKind::kWrite, 101);
  packet->ecn_marked = true;
  const Bytes frame = encode_frame(*packet);
  std::string covered = std::string(8, '\xFF') + std::string(frame.begin() + 14, frame.end() - 4);
  for (const int offset : {1, 8, 10, 11, 26, 27, 32}) covered[8 + offset] = '\xFF';
  const test::Scratch scratch;
  const std::string file = scratch.write("covered", covered);
  EXPECT_EQ(test::run("gzip -c " + file + " | tail -c 8 | head -c 4").out,
            std::string(frame.end() - 4, frame.end()));
}

TEST(Capture, TsharkDecodesEveryStandardField) {
  const test::Scratch scratch;
  Capture capture(scratch / "a.pcap");
  const PacketPtr write = packet_of(PacketKind::kWrite, 101);
  write->address = 0x1001'0016'0020'0000;
  write->key = 0x77;
  write->ack_request = true;
  write->dscp = 24;
  write->ecn_capable = true;
  const PacketPtr nak = packet_of(PacketKind::kAck);
  nak->syndrome = kSequenceNak;
  const PacketPtr add = packet_of(PacketKind::kFetchAdd);
  add->atomic_value = 9;
  const PacketPtr tunnelled = packet_of(PacketKind::kWrite, 8);
  tunnelled->encap = {0, 8224, 0, 32};
  const PacketPtr pause = packet_of(PacketKind::kPause);
  pause->pause_on = true;
  pause->source_mac = kSwitchMac;
  capture.sent({1, 1}, *nak, 5s + 7ns);  // told first, though it is later
  capture.sent({0, 1}, *write, 1us);
  capture.received({1, 1}, *write, 2us);
  capture.sent({0, 1}, *add, 6s);
  capture.sent({0, 1}, *tunnelled, 7s);
  capture.received({0, 1}, *pause, 8s);
  capture.close();

  std::string command =
      "tshark -o ip.check_checksum:TRUE -T fields -E separator=, -r " + scratch / "a.pcap";
  for (const char* field :
       {"frame.time_epoch", "ip.checksum.status", "ip.dsfield", "udp.dstport",
        "infiniband.bth.opcode", "infiniband.bth.padcnt", "infiniband.bth.destqp",
        "infiniband.bth.a", "infiniband.bth.psn", "infiniband.reth.va", "infiniband.reth.dmalen",
        "infiniband.aeth.syndrome", "infiniband.atomiceth.swapdt", "macc.cbfc.pause_time.c3",
        "_ws.malformed"}) {
    command += std::string(" -e ") + field;
  }
  EXPECT_EQ(test::run(command).out,
            "0.000001000,1,0x62,4791,10,3,0x000123,1,11259375,0x1001001600200000,101,,,,\n"
            "5.000000007,1,0x00,4791,17,0,0x000123,0,11259375,,,96,,,\n"
            "6.000000000,1,0x00,4791,20,0,0x000123,0,11259375,0x0000000000000000,,,9,,\n"
            "7.000000000,1,0x00,8224,,,,,,,,,,,\n"
            "8.000000000,,,,,,,,,,,,,65535,\n");
}

TEST(Capture, ReportsAFullDisk) {
  Capture capture("/dev/full");
  capture.sent({0, 0}, *packet_of(PacketKind::kWrite, 8192), 0ns);
  EXPECT_EQ(test::refusal([&] { capture.close(); }),
            "cannot write /dev/full: No space left on device");
}

TEST(TraceHash, SeesTimesPlacesAndSizesButNoAddressPsnOrPayload) {
  struct Run {
    PacketPtr packet = packet_of(PacketKind::kWrite, 8);
    PortId where{0, 1};
    Time at = 1us;
    std::uint64_t bus_address = 0x1000;
    Bytes cqe = Bytes(16);
  };
  const auto hash = [](const std::function<void(Run&)>& change) {
    Run run;
    change(run);
    TraceHash trace;
    trace.dma(0, false, run.bus_address, run.packet->payload(), 0ns);
    trace.sent(run.where, *run.packet, run.at);
    trace.cqe({0, 1}, 2, run.cqe, 2us);
    return trace.text();
  };
  const std::string plain = hash([](Run&) {});
  EXPECT_EQ(plain, hash([](Run& run) {
              run.packet->psn = run.packet->key = 5;
              run.packet->address = run.bus_address = 0x7000;
              run.packet->buffer[0] = run.cqe[8] = 1;
            }));
  EXPECT_NE(plain, hash([](Run& run) { run.at += Time{1}; }));
  EXPECT_NE(plain, hash([](Run& run) { run.where = {1, 0}; }));
  EXPECT_NE(plain, hash([](Run& run) { run.packet->payload_bytes = 7; }));
  EXPECT_NE(plain, hash([](Run& run) { run.cqe[4] = 1; }));
}

TEST(ActiveTime, RunsFromTheFirstDoorbellToTheLastCompletion) {
  Probes probes;
  ActiveTime active(probes);
  active.posted({}, 3us);
  active.posted({}, 4us);
  EXPECT_EQ(active.length(), 0us);
  active.cqe({}, 2, {}, 9us);
  active.retired({}, 1, 0, 8us);
  active.event({}, {}, 5s);
  EXPECT_EQ(active.length(), 6us);
}

TEST(ActiveTime, TakesInPayloadThatNoCompletionCovers) {
  Probes probes;
  ActiveTime active(probes);
  const PacketPtr packet = make_packet();
  packet->payload_bytes = 1000;
  active.posted({}, 1us);
  active.executed({}, *packet, 3us);
  EXPECT_EQ(active.length(), 0us);
  EXPECT_DOUBLE_EQ(active.goodput_gbps(), 4);
  active.cqe({}, 2, {}, 4us);
  active.transmitted({}, 9us);
  EXPECT_EQ(active.length(), 8us);
  EXPECT_DOUBLE_EQ(active.goodput_gbps(), 1);
}

TEST(TraceLog, DecodesTheChosenTopicsInOrderOfTime) {
  std::string text;
  Log log([&](std::string_view line) { text += line; });
  log.enable("Doorbell, wqe,cqe,event");
  TraceLog trace(kGaudi2, log);
  trace.cqe({0, 8}, 2, from_hex("01000081 05000000 05002211 00000000"), 3us);
  trace.doorbell({0, 8}, 0, from_hex("06000000 01000008"), 1us);
  trace.sent({0, 8}, *packet_of(PacketKind::kAck), 1us);
  trace.wqe({0, 8}, 1, 15,
            from_hex("020f0f80 00040000 00100000 16000100 00002000 16000100 01000080 24001044"),
            2us);
  trace.event({0, 8}, from_hex("02000080 01000000 84000000 00000000"), 4us);
  log.flush();
  EXPECT_EQ(text,
            "hblsim: [       1.000 us] doorbell: hbl_0 port 9: fifo 0 qp=1 pi=6\n"
            "hblsim: [       2.000 us] wqe: hbl_0 port 9: qp=1 index=15 write size=1024 "
            "local=0x1001600001000 remote=0x1001600200000 tag=0x80000001 remote_signal=sob "
            "reduce=fp32,add,nearest ackreq\n"
            "hblsim: [       3.000 us] cqe: hbl_0 port 9: cq 2 requester qp=1 index=5 "
            "tag=0x11220005 data=0\n"
            "hblsim: [       4.000 us] event: hbl_0 port 9: qp 1 error syndrome=0x84\n");
  EXPECT_CONTAINS(test::refusal([&] { log.enable("packets"); }), "did you mean 'packet'?");
}

}  // namespace
}  // namespace hblsim
