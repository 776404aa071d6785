// Traffic files for next: what the parser refuses, what the reference predicts, and that the
// scoreboard can fail. The expected values are those of the verbs, in <infiniband/verbs.h>.
#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <cstring>

#include "sim/fabric/cluster.h"
#include "testbench/stress/reference/reference.h"
#include "testbench/stress/scoreboard.h"
#include "tests/testbench/stress/parse.h"

namespace hblsim::stress {
namespace {

const std::string kBuffers = "buffer near size=64\nbuffer far card=1 size=64 zeros\n";

TEST(NextTraffic, WhatAChipLacksIsRefusedByNameWithItsLine) {
  const std::tuple<const ChipFacts*, const char*, const char*> cases[] = {
      {&kNext, "qp a\nnop a", "t:3: next has no 'nop' statement; only a Gaudi has"},
      {&kNext, "qp a\nwrite a reduce=add", "t:3: next has no 'reduce' in 'write'"},
      {&kNext, "qp a WIDE", "t:2: next has no 'wide' in 'qp'"},
      {&kNext, "cq asid=1", "t:2: next has no 'asid' in 'cq'"},
      {&kNext, "qp a mtu=8KiB", "t:2: on next, mtu takes 256, "},
      {&kNext, "port retries=8", "t:2: retries takes 0 to 7"},
      {&kNext, "qp a number=5\nqp b port=1 number=5", "t:3: card=0 has a QP 5 already"},
      {&kNext, "qp a\nsend a inline size=193", "t:3: size takes 0 to 192"},
      {&kNext, "qp a\nwrite a rkey=b", "t:3: rkey: no buffer 'b'"},
      {&kNext, "qp a\nreceive a batch=2", "t:3: 'receive' takes no 'batch'"},
      {&kNext, "qp a\nsend a to=host\nreceive a.peer", "t:3: 'send' takes no 'to' here"},
      {&kNext, "qp a\nreceive a.peer\nsend a count=2", "t:4: 'a.peer' has 1 receives left"},
      {&kGaudi3, "qp a\nsend a", "t:3: gaudi3 has no 'send' statement; only next has"},
      {&kGaudi2, "qp a\nwrite a imm=1", "t:3: gaudi2 has no 'imm' in 'write'"},
  };
  for (const auto& each : cases) {
    const std::string said = refusal([&] { parse(std::get<1>(each), *std::get<0>(each)); });
    EXPECT_TRUE(said.starts_with(std::get<2>(each))) << said;
  }
}

TEST(NextTraffic, ANameMayBeAWordOfAnotherChip) {
  EXPECT_EQ(parse("buffer result\nqp reads\nwrite reads from=result", kGaudi2).ends.size(), 2U);
  EXPECT_EQ(parse("buffer key\nqp window\nwrite window from=key", kNext).ends.size(), 2U);
}

TEST(NextReference, RefusesWhatItCannotKnow) {
  for (const char* lines :
       {"qp a rnr-retry=3\nsend a\nreceive a.peer at=30us",
        "qp a\nwrite a rkey=wrong\nwrite a.peer", "qp a\nmw w\nbind a mw=w\nwrite a.peer rkey=w",
        "qp a reads=2 answers=1\nread a",
        "qp a timeout=0\nwrite a.peer lkey=wrong\nwait\nwrite a"}) {
    const std::string said =
        refusal([&] { require_predictable(parse(lines, kNext), CardParams(kNext)); });
    EXPECT_TRUE(said.starts_with("t:")) << said;
  }
}

TEST(NextReference, GivesTheStatusesOfTheVerbs) {
  struct Case {
    const char* lines;
    std::vector<int> sends;
    std::vector<int> receives;
    std::vector<std::uint32_t> events;
  };
  const int flushed = IBV_WC_WR_FLUSH_ERR;
  const Case cases[] = {
      {"qp a\nsend a count=2", {IBV_WC_SUCCESS, IBV_WC_SUCCESS}, {IBV_WC_SUCCESS, IBV_WC_SUCCESS}},
      {"qp a\nwrite a lkey=wrong\nread a", {IBV_WC_LOC_PROT_ERR, flushed}},
      {"qp a\nwrite a size=0 lkey=wrong rkey=wrong", {IBV_WC_SUCCESS}},
      {"qp a\nwrite a to=far+1 size=64 overrun imm=1",
       {IBV_WC_REM_ACCESS_ERR},
       {IBV_WC_LOC_ACCESS_ERR}},
      {"qp a\nwrite a rkey=wrong imm=1",
       {IBV_WC_REM_ACCESS_ERR},
       {flushed},
       {IBV_EVENT_QP_ACCESS_ERR}},
      {"qp a reads=0\nread a", {IBV_WC_LOC_QP_OP_ERR}},
      {"qp a answers=0\nread a", {IBV_WC_REM_INV_REQ_ERR}, {}, {IBV_EVENT_QP_ACCESS_ERR}},
      {"qp a\nmw w\nbind a mw=w\nbind a mw=w", {IBV_WC_SUCCESS, IBV_WC_MW_BIND_ERR}},
      {"qp a service=uc\nwrite a rkey=wrong\nsend a",
       {IBV_WC_SUCCESS, IBV_WC_SUCCESS},
       {IBV_WC_SUCCESS}},
      {"qp a service=ud\nreceive a.peer size=48\nsend a size=9\nsend a size=8",
       {IBV_WC_SUCCESS, IBV_WC_SUCCESS},
       {IBV_WC_SUCCESS}},
      {"qp a\nfetch-add a to=far+4", {IBV_WC_REM_INV_REQ_ERR}, {}, {IBV_EVENT_QP_ACCESS_ERR}},
      {"qp a\nsend a size=9\nreceive a.peer size=8 count=2",
       {IBV_WC_REM_INV_REQ_ERR},
       {IBV_WC_LOC_LEN_ERR, flushed}},
      {"qp a\nsend a\nreceive a.peer lkey=wrong", {IBV_WC_REM_OP_ERR}, {IBV_WC_LOC_PROT_ERR}},
      {"qp a rnr-retry=2\nsend a count=3\nreceive a.peer",
       {IBV_WC_SUCCESS, IBV_WC_RNR_RETRY_EXC_ERR, flushed},
       {IBV_WC_SUCCESS}},
      {"qp a\nwrite a.peer lkey=wrong\nwait\nwrite a", {IBV_WC_RETRY_EXC_ERR}},
  };
  for (const Case& each : cases) {
    const Traffic traffic = parse(kBuffers + each.lines, kNext);
    const auto model = reference::Reference::make(traffic, ~0ULL);
    Case got{};
    for (const Phase& phase : traffic.phases) {
      reference::Outcome outcome = model->run(phase);
      for (const Cqe& cqe : outcome.cqes(0, true)) got.sends.push_back(cqe.status);
      for (const Cqe& cqe : outcome.cqes(1, false)) got.receives.push_back(cqe.status);
      for (const auto& failure : outcome.failures) got.events.push_back(failure.syndrome);
    }
    EXPECT_EQ(got.sends, each.sends) << each.lines;
    EXPECT_EQ(got.receives, each.receives) << each.lines;
    EXPECT_EQ(got.events, each.events) << each.lines;
  }
}

// Three additions of 5 to a word of zeros; then the word is read, and passed on.
TEST(NextReference, KnowsOnlyWhatTheOrderingRulesPromise) {
  const auto first_bytes = [](const std::string& more) {
    const Traffic traffic = parse(kBuffers +
                                      "qp a\nfetch-add a to=far result=near add=5 count=3\n"
                                      "read a from=far to=near+8 size=8\n" +
                                      more,
                                  kNext);
    const auto model = reference::Reference::make(traffic, ~0ULL);
    model->run(traffic.phases[0]);
    std::string text;
    for (const auto& [buffer, offset] : {std::pair{0, 0}, {0, 8}, {1, 0}, {1, 8}}) {
      const reference::Cell& cell = model->memory().cells(buffer)[offset];
      text += cell.known ? std::to_string(cell.value) + ' ' : "? ";
    }
    return text;
  };
  EXPECT_EQ(first_bytes("write a from=near+8 to=far+8 size=8 fence"), "10 15 15 15 ");
  EXPECT_EQ(first_bytes("write a from=near+8 to=far+8 size=8"), "10 15 15 ? ");
  EXPECT_EQ(first_bytes("fetch-add a to=far result=near+16"), "10 ? 16 0 ");
}

TEST(NextReference, AByteOfAWriteThatMayBeLostIsOldOrNew) {
  const Traffic traffic =
      parse(kBuffers + "qp a service=uc\nwrite a from=near to=far size=8", kNext);
  const auto model = reference::Reference::make(traffic, ~0ULL, /*lossy=*/true);
  model->run(traffic.phases[0]);
  const std::uint8_t sent = model->memory().cells(0)[0].value;
  for (unsigned byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(model->memory().cells(1)[0].allows(static_cast<std::uint8_t>(byte)),
              byte == 0 || byte == sent);
  }
}

// The cards are set up by `played`, while the reference believes `believed`.
struct Sabotage {
  const char* check;
  const char* message;
  std::string believed;
  std::string played = believed;
  void (*bug)(formats::next::Cqe&) = nullptr;
};

using RawCqe = formats::next::Cqe;
const std::string kPlain = kBuffers + "qp a\n";
const Sabotage kSabotages[] = {
    {"", "", kPlain},
    {"completion", "has status 0x9, not 0x0", kPlain, kBuffers + "qp a peer-rights=none\n"},
    {"completion", "has status 0x0, not 0x9", kBuffers + "qp a peer-rights=none\n", kPlain},
    {"header", "hop limit 9, not 0 and 64", kPlain, kBuffers + "qp a hop-limit=9\n"},
    {"memory", "of buffer 'near'", kPlain,
     "buffer near size=64\nbuffer far card=1 size=64\nqp a\n"},
    {"completion", "has immediate", kPlain, kPlain, [](RawCqe& cqe) { cqe.immediate = 0; }},
    {"completion", "has flags 0x0, not 0x2", kPlain, kPlain, [](RawCqe& cqe) { cqe.flags = 0; }},
    {"completion", "has opcode 0x0, not 0x4", kPlain, kPlain, [](RawCqe& cqe) { cqe.opcode = {}; }},
    {"completion", "has data 0x9, not 0x8", kPlain, kPlain, [](RawCqe& cqe) { ++cqe.bytes; }},
    {"cq", "not valid", kPlain, kPlain, [](RawCqe& cqe) { cqe = {}; }},
};

// Changes each CQE in host memory, before the index that announces it.
class CqeSpoiler : public Probe {
 public:
  void dma(unsigned card, bool write, std::uint64_t address, Raw data, Time /*at*/) override {
    if (!write || data.size() != sizeof(RawCqe) || bug == nullptr) return;
    RawCqe cqe{};
    std::memcpy(&cqe, data.data(), sizeof cqe);
    bug(cqe);
    player->driver(card).host().poke(address, formats::bytes_of(cqe));
  }

  Player* player = nullptr;
  void (*bug)(RawCqe&) = nullptr;
};

using NextChecks = testing::TestWithParam<std::size_t>;

TEST_P(NextChecks, CanFail) {
  const Sabotage& sabotage = kSabotages[GetParam()];
  const std::string work = "fetch-add a to=far result=near\nwait\nsend a size=8 imm=1";
  const Traffic believed = parse(sabotage.believed + work, kNext);
  const Traffic played = parse(sabotage.played + work, kNext);
  const CardParams params(kNext);
  Log log([](std::string_view) {});
  Probes probes;
  Cluster cluster(Topology::pair(kNext), params, {}, log, probes);
  Player player(played, cluster, probes, 0);
  CqeSpoiler spoiler;
  spoiler.player = &player;
  spoiler.bug = sabotage.bug;
  probes.add(spoiler);
  const Failure failure =
      play_and_check(believed, player, cluster, params).failure.value_or(Failure{});
  EXPECT_EQ(failure.check, sabotage.check) << failure.message;
  EXPECT_NE(failure.message.find(sabotage.message), std::string::npos) << failure.message;
}

TEST(ByteCount, MustBeThatOfTheMessages) {
  const Traffic traffic = parse("qp a\nwrite a size=100\nread a size=20", kNext);
  const CardParams params(kNext);
  Log log([](std::string_view) {});
  Probes probes;
  Cluster cluster(Topology::pair(kNext), params, {}, log, probes);
  Player player(traffic, cluster, probes, 0);
  player.play(traffic.phases[0], Player::Ending::kQuiet);
  EXPECT_EQ(player.messages().completed_bytes(), 120U);
  EXPECT_FALSE(check_bytes(player.messages(), cluster));

  // Other accounts of the run: one byte too few, then enough in flight, then too many completed.
  Messages other(traffic);
  other.begin(0, 0, 119);
  EXPECT_TRUE(check_bytes(other, cluster));
  other.begin(0, 0, 121);
  EXPECT_FALSE(check_bytes(other, cluster));
  other.retire(0, 0, now());
  EXPECT_TRUE(check_bytes(other, cluster));
}

INSTANTIATE_TEST_SUITE_P(Stress, NextChecks, testing::Range<std::size_t>(0, std::size(kSabotages)));

}  // namespace
}  // namespace hblsim::stress
