// The parser, the reference, and that each check can fail.
#include <gtest/gtest.h>

#include <algorithm>

#include "sim/card.h"
#include "sim/fabric/cluster.h"
#include "sim/gaudi/port.h"
#include "testbench/stress/generate.h"
#include "testbench/stress/reference/reference.h"
#include "testbench/stress/scoreboard.h"
#include "testbench/stress/shrink.h"
#include "tests/testbench/stress/parse.h"

namespace hblsim::stress {
namespace {

using gaudi::CqAppend;
using gaudi::CqRequest;
using CqWriter = nic::CqWriter<gaudi::Rings>;

std::string seed_text(const ChipFacts& chip, std::uint64_t seed) {
  return generate(chip, Topology::pair(chip), seed);
}

TEST(TrafficFile, EachRefusalNamesItsLineAndCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"qp a\nwirte a", "t:3: unknown statement 'wirte'"},
      {"qp a\nwrite a sise=4", "t:3: 'write' takes no 'sise'; did you mean 'size'?"},
      {"write a", "t:2: no QP 'a' is declared above"},
      {"qp a\nqp a", "t:3: there is a QP 'a' already"},
      {"qp entries=4", "t:2: 'entries=4' cannot be a name"},
      {"qp a entries=1", "t:2: entries takes 2 to 32768, not 1"},
      {"qp a number=5\nqp b number=5", "t:3: card=0 port=0 has a QP 5 already"},
      {"buffer b size=8\nqp a\nwrite a from=b+4 size=5",
       "t:4: from: 5 bytes at offset 4 do not fit the 8 of 'b'"},
      {"buffer b\nqp a\nwrite a to=b",
       "t:4: to: buffer 'b' is on card 0 with ASID 1, but QP 'a.peer' is on card 1"},
      {"buffer b address=0x1000 size=8\nbuffer c address=0x1800",
       "t: buffers 'b' and 'c' share a page"},
      {"buffer b memory=device address=0x1000", "t:2: device buffers, and no others, lie from"},
      {"qp a\nwrite a swqe[0:4]=32", "t:3: swqe[0:4]=32: the value does not fit"},
      {"qp a\nwrite a rwqe[128]=1", "t:3: rwqe[128]=1: "},
      {"qp a\nwrite a every=5", "t:3: every: "},
      {"qp a\nwrite a narrow=bf16", "t:3: gaudi2 has no down-conversion"},
      {"cq entries=12", "t:2: a CQ's entries must be a power of two"},
  };
  for (const auto& each : cases) {
    const std::string said = refusal([&] { parse(each.first); });
    EXPECT_TRUE(said.starts_with(each.second)) << said;
  }
  EXPECT_EQ(refusal([] { Traffic::parse("hblsim-traffic 2\n", "t", kGaudi2); }),
            "t:1: the file has version 2, and this hblsim reads version 1");
  EXPECT_EQ(refusal([] { Traffic::parse("", "t", kGaudi2); }),
            "t: a traffic file starts with the line 'hblsim-traffic 1'");
}

TEST(Reference, RefusesWhatItCannotKnow) {
  for (const char* lines :
       {"qp a\ndoorbell a pi=3", "qp a\nwrite a size=9000 rwqe[64:95]=1",
        "qp a\nwrite a rwqe[8]=1\nwrite a swqe[7]=1", "qp a\nwrite a swqe[128:191]=64"}) {
    EXPECT_TRUE(
        refusal([&] { require_predictable(parse(lines), CardParams(kGaudi2)); }).starts_with("t:"))
        << lines;
  }
}

TEST(Reference, KnowsNoByteOfARace) {
  const Traffic traffic = parse(
      "buffer near size=8\nbuffer far card=1 size=8\nqp a\nqp b\n"
      "write a to=far size=4\nwrite b to=far+2 size=4\nwrite a.peer from=far+5 to=near size=3");
  const auto model = reference::Reference::make(traffic, 0);
  model->run(traffic.phases[0]);
  const auto known = [&](std::size_t buffer) {
    std::string marks;
    for (const reference::Cell& cell : model->memory().cells(buffer))
      marks += cell.known ? 'k' : '?';
    return marks;
  };
  EXPECT_EQ(known(1), "kk??kkkk");
  EXPECT_EQ(known(0), "?kkkkkkk");
}

TEST(Reference, DoesArithmeticAsWorkedByHand) {
  using reference::Arithmetic;
  EXPECT_EQ((Arithmetic{0, 0, 0}.apply(100, 100)), 127U);           // int8 saturates
  EXPECT_EQ((Arithmetic{3, 1, 0}.apply(5, 9)), 0U);                 // and so does uint8
  EXPECT_EQ((Arithmetic{6, 0, 0}.apply(0x3F80, 0x3B80)), 0x3F80U);  // BF16 1 + 2^-8 ties to even
  EXPECT_EQ((Arithmetic{6, 0, 2}.apply(0x3F80, 0x3B80)), 0x3F81U);  // or rounds up
  EXPECT_EQ((Arithmetic{0xC, 1, 0}.apply(0x4040'0000, 0x3C00)), 0x4000'0000U);  // 3 - 1
  EXPECT_EQ((Arithmetic{7, 0, 0}.apply(0x7FC0'0000, 0)), std::nullopt);
}

TEST(Generator, OneSeedGivesOneCase) {
  EXPECT_EQ(seed_text(kGaudi3, 7), seed_text(kGaudi3, 7));
  EXPECT_NE(seed_text(kGaudi3, 7).substr(40), seed_text(kGaudi3, 8).substr(40));
}

TEST(Shrink, KeepsOnlyWhatTheFailureNeeds) {
  const auto fails = [](const std::string& text) {
    try {
      for (const Phase& phase : Traffic::parse(text, "t", kGaudi2).phases) {
        for (const Work& work : phase.work) {
          if (work.request.size >= 1001 && work.request.remote_cqe && work.count >= 3) return true;
        }
      }
    } catch (const std::invalid_argument&) {
      return false;
    }
    return false;
  };
  const std::string text = seed_text(kGaudi2, 1) +
                           "qp z wide mtu=1024\nwrite z size=7777 ack remote-cqe count=9 tag=5\n";
  // The first two lines, a QP, the work, and at most its two buffers.
  const std::string small = shrink(text, fails);
  EXPECT_TRUE(fails(small));
  EXPECT_LE(std::ranges::count(small, '\n'), 6) << small;
  EXPECT_EQ(shrink("hblsim-traffic 1\nqp y\nqp z wide\nnop y\nwrite z size=7777 ack remote-cqe "
                   "count=9\nwait\n",
                   fails),
            "hblsim-traffic 1\nqp z\nwrite z size=1001 remote-cqe count=3\n");
}

// The model's CQ writer, with a bug in front of it.
class BuggyCqWriter : public Callee<CqRequest> {
 public:
  using Bug = void (*)(CqAppend&, CqWriter&);
  BuggyCqWriter(gaudi::QpTable& qps, Bug bug)
      : sound_(qps.port, qps.seams.cq_writer, qps.rings, cqs_), bug_(bug) {
    qps.seams.cq_writer.bind(*this);
  }

  void accept(CqRequest request, Time at) override {
    if (auto* append = std::get_if<CqAppend>(&request); append != nullptr && bug_ != nullptr)
      bug_(*append, sound_);
    sound_.accept(std::move(request), at);
  }

 private:
  nic::CqRings cqs_;
  CqWriter sound_;
  Bug bug_;
};

// The cards are set up by `played`, while the reference believes `believed`.
struct Sabotage {
  const char* check;
  const char* message;
  std::string believed;
  std::string played = believed;
  BuggyCqWriter::Bug bug = nullptr;
  bool spoils_sync_object = false;
  Time deadline = kNever;
};

const std::string kPlain = "buffer b card=1\nqp a\n";
const std::string kWork = "cq entries=4 lag=9us\nwrite a to=b size=8 count=9 sync=3\n";

const Sabotage kSabotages[] = {
    {"", "", kPlain},
    {"memory", "of buffer 'b'", kPlain, "buffer b card=1 access=read-only\nqp a\n"},
    {"mmu", "reported no MMU fault",
     "buffer b card=1 access=none zeros\nbuffer c zeros\nqp a\nwrite a from=c to=b+64\n",
     "buffer b card=1 zeros\nbuffer c zeros\nqp a\nwrite a from=c to=b+64\n"},
    {"mmu", "should not be one", "buffer c zeros\n" + kPlain + "write a from=c\n",
     "buffer c zeros access=none\n" + kPlain + "write a from=c\n"},
    {"syndrome", "0x42, and should not have", kPlain, "buffer b card=1\nqp a secured\n"},
    {"syndrome", "did not fail with syndrome 0x42", "buffer b card=1\nqp a secured cq=3\n",
     "buffer b card=1\nqp a cq=3\n"},
    {"completion", "never came (0 of 9 did)", kPlain, "buffer b card=1\nqp a cq=3\n"},
    {"completion", "has tag 0x1, not 0x0", kPlain, kPlain,
     [](CqAppend& append, CqWriter&) { append.completion.tag ^= 1; }},
    {"completion", "has index 0x0, not 0x1", kPlain, kPlain,
     [](CqAppend& append, CqWriter& writer) {
       writer.accept(CqAppend{append.cq, append.completion, [](auto...) {}}, now());
     }},
    {"cq", "took the place of an unconsumed one", kPlain, kPlain,
     [](CqAppend& append, CqWriter& writer) {
       writer.accept(CqConsumed{append.cq, 100}, now());
     }},
    {"sync", "holds 10, not 9", kPlain, kPlain, nullptr, true},
    {"hang", "still busy", kPlain, kPlain, nullptr, false, std::chrono::microseconds(1)},
};

using Checks = testing::TestWithParam<std::size_t>;

TEST_P(Checks, CanFail) {
  Sabotage sabotage = kSabotages[GetParam()];
  const bool own_work = sabotage.believed.find("write") != std::string::npos;
  const Traffic believed = parse(sabotage.believed + (own_work ? "" : kWork));
  const Traffic played = parse(sabotage.played + (own_work ? "" : kWork));

  const CardParams params(kGaudi2);
  Log log([](std::string_view) {});
  Probes probes;
  Cluster cluster(Topology::pair(kGaudi2), params, {}, log, probes);
  BuggyCqWriter writer(dynamic_cast<gaudi::Port&>(cluster.card(0).core(0)).qps, sabotage.bug);
  Player player(played, cluster, probes, 0);
  if (sabotage.spoils_sync_object) {
    player.driver(0).host().write_registers(
        formats::regs::kSyncWindow + bench::sync_object_address(Chip::kGaudi2, 3),
        formats::bytes_of(std::uint32_t{1}));
  }
  const Failure failure = play_and_check(believed, player, cluster, params, sabotage.deadline)
                              .failure.value_or(Failure{});
  EXPECT_EQ(failure.check, sabotage.check) << failure.message;
  EXPECT_NE(failure.message.find(sabotage.message), std::string::npos) << failure.message;
}

INSTANTIATE_TEST_SUITE_P(Stress, Checks, testing::Range<std::size_t>(0, std::size(kSabotages)));

}  // namespace
}  // namespace hblsim::stress
