// The receive buffer that the two ports of a Gaudi3's macro share, in credits of 512 bytes.
#include "sim/port/receive_buffer.h"

#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

HBLSIM_SUITE(SharedBuffer, only(Chip::kGaudi3));

TEST_P(SharedBuffer, pauses_at_411_credits_of_both_ports_and_resumes_at_376) {
  const CardParams params(kGaudi3);
  nic::ReceiveBuffer even(params);
  nic::ReceiveBuffer odd(params);
  odd.share_with(even);
  for (int i = 0; i < 200; ++i) even.take(513);
  for (int i = 0; i < 10; ++i) odd.take(64);
  EXPECT_FALSE(even.wants_pause(false) || odd.wants_pause(false));
  odd.take(64);
  EXPECT_TRUE(odd.wants_pause(false));

  odd.release(64);
  for (int i = 0; i < 16; ++i) even.release(513);
  odd.release(64);
  EXPECT_TRUE(odd.wants_pause(true));
  odd.release(64);
  EXPECT_FALSE(odd.wants_pause(true));
}

TEST_P(SharedBuffer, a_stalled_port_slows_its_neighbour_and_neither_loses_a_frame) {
  Rig rig(GetParam(), {.settings = {"cq_writer.backlog_entries=1"}});
  rig.b.port(0, {.cq_entries = 4}).set_consuming(false);
  const Buffer source(rig.a, Memory::kDevice, 100 << 13);
  const auto stream = [&](unsigned port) {
    Buffer target(rig.b, Memory::kDevice, 100 << 13, 2);
    Qp& qp = rig.connect({.entries = 128, .timeout = 0}, port).a;
    for (std::uint32_t i = 0; i < 100; ++i) {
      qp.post({.local = source.address + (i << 13),
               .remote = target.address + (i << 13),
               .size = 8192,
               .remote_cqe = true});
    }
    qp.flush();
    simulate();
    return target;
  };
  const auto pauses = [&](unsigned port) {
    return rig.bench.cluster().counters({1, port}).tx.pause_frames;
  };
  const Buffer stalled = stream(0);
  EXPECT_EQ(pauses(0), 1U);
  EXPECT_EQ(stream(1).now(), source.data);
  EXPECT_GT(pauses(1), 0U);
  EXPECT_EQ(stream(2).now(), source.data);
  EXPECT_EQ(pauses(2), 0U);

  rig.b.port(0).set_consuming(true);
  simulate();
  EXPECT_EQ(stalled.now(), source.data);
  EXPECT_EQ(rig.total(&Counters::rx_buffer_drops), 0U);
}

}  // namespace
}  // namespace hblsim::test
