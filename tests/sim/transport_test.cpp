// The reliable transport, against loss and against slow engines.
#include <cstring>
#include <deque>
#include <random>

#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace opcode = formats::opcode;
namespace wq_type = formats::wq_type;
using namespace formats::reduction;

HBLSIM_SUITE(Transport, chips_under_test());

// Random work on one pair of QPs, and what a plain reference says must come of it. Data flows from
// card 0 to card 1, whichever end asks.
class Flow {
 public:
  static constexpr std::uint32_t kBytes = 24 << 10;

  Flow(Rig& rig, unsigned number, std::mt19937& random)
      : random_(random),
        kind_(static_cast<Kind>(number % 4)),
        source_(rig.a, pick(2) == 0 ? Memory::kHost : Memory::kDevice, kBytes, number),
        target_(rig.b, kind_ == kWrites || kind_ == kWideWrites ? Memory::kDevice : Memory::kHost,
                kBytes, number + 100),
        ends_(rig.connect(options(true), options(false), number % 3)),
        gaudi3_(rig.params.chip->chip == Chip::kGaudi3) {}

  void post(unsigned count) {
    for (std::uint32_t tag = 0; tag < count; ++tag) post_one(tag);
    ends_.a.flush();
    ends_.b.flush();
  }

  void check() const {
    EXPECT_TRUE(target_.now() == target_.data) << "memory differs on a flow of kind " << kind_;
    EXPECT_EQ(tags(ends_.a.requester_cqes), sent_);
    EXPECT_EQ(tags(ends_.b.requester_cqes), asked_);
    EXPECT_EQ(tags(ends_.b.responder_cqes), arrived_);
    for (const auto& [tag, value] : fetched_) EXPECT_EQ(ends_.a.requester_cqes.at(tag).data, value);
  }

 private:
  enum Kind { kWrites, kWideWrites, kWriteRendezvous, kReads };

  std::uint32_t pick(std::uint32_t below) { return static_cast<std::uint32_t>(random_() % below); }

  bench::QpOptions options(bool sending) {
    const std::uint8_t sender_type = kind_ == kReads             ? wq_type::kRead
                                     : kind_ == kWriteRendezvous ? wq_type::kRendezvous
                                                                 : wq_type::kWrite;
    return {.entries = sending ? 32U : 4U,
            .wq_type = sending ? sender_type : std::uint8_t{wq_type::kWrite},
            .wide_entries = kind_ == kWideWrites,
            .mtu_bytes = 1024U << pick(4),
            .timeout = 5,
            .key = pick(1000),
            .first_psn = 0xFF'FFFF - pick(50),
            .window = pick(2) * (1 + pick(12))};
  }

  static std::vector<std::uint32_t> tags(const std::vector<bench::SeenCqe>& cqes) {
    std::vector<std::uint32_t> all;
    all.reserve(cqes.size());
    for (const bench::SeenCqe& cqe : cqes) all.push_back(cqe.tag);
    return all;
  }

  void post_one(std::uint32_t tag) {
    const std::uint32_t size = 1 + pick(pick(2) == 0 ? 200 : kBytes / 2);
    const std::uint32_t from = pick(kBytes / 2);
    const std::uint32_t to = pick(kBytes / 2);
    WorkRequest work{.local = source_.address + from,
                     .remote = target_.address + to,
                     .size = size,
                     .ack_request = pick(4) == 0,
                     .local_tag = tag,
                     .remote_cqe = true,
                     .remote_tag = tag};
    const std::uint8_t* in = &source_.data[from];
    std::uint8_t* out = &target_.data[to];
    const std::uint32_t choice = kind_ == kWrites || kind_ == kWideWrites ? pick(8) : 7;

    if (choice == 0) {
      work = {.opcode = opcode::kNop, .local_tag = tag};
    } else if (choice == 1) {
      work.size = kind_ == kWideWrites ? 48 : 16;
      work.inline_data.assign(in, in + work.size);
      work.remote_cqe = false;
      std::memcpy(out, in, work.size);
    } else if (choice == 2 || choice == 3) {
      // Applied twice, or not at all, this would show.
      work.reduction = {Type::kUint8, choice == 2 ? Operation::kAdd : Operation::kSubtract};
      for (std::uint32_t i = 0; i < size; ++i) {
        out[i] = static_cast<std::uint8_t>(
            std::clamp(choice == 2 ? out[i] + in[i] : out[i] - in[i], 0, 255));
      }
    } else if (choice == 4 && kind_ == kWideWrites) {
      const std::uint32_t run_bytes = 1 + pick(300);
      work.opcode = opcode::kStride;
      work.stride = {{400, 2400}, {6, 5}, run_bytes};
      work.size = 30 * run_bytes;
      for (std::uint32_t run = 0; run < 30; ++run)
        std::memcpy(out + 400 * run, in + 400 * run, run_bytes);
    } else if (choice == 5 && gaudi3_) {
      std::uint32_t old = 0;
      std::memcpy(&old, &target_.data[to / 4 * 4], 4);
      const std::uint32_t sum = old + 3;
      std::memcpy(&target_.data[to / 4 * 4], &sum, 4);
      fetched_.emplace_back(tag, old);
      work = {.opcode = opcode::kFetchAdd,
              .remote = target_.address + to / 4 * 4,
              .local_tag = tag,
              .remote_tag = 32 << 8 | 3};
    } else {
      std::memcpy(out, in, size);
    }

    if (work.remote_cqe) arrived_.push_back(tag);
    if (kind_ != kReads) {
      ends_.a.post(work);
      sent_.push_back(tag);
    }
    if (kind_ == kWriteRendezvous) {
      work.local = 0;
      work.size = 16;
    }
    if (kind_ == kReads || kind_ == kWriteRendezvous) {
      work.opcode = kind_ == kReads ? opcode::kReadRendezvous : opcode::kWriteRendezvous;
      ends_.b.post(work);
      asked_.push_back(tag);
    }
  }

  std::mt19937& random_;
  Kind kind_;
  Buffer source_;
  Buffer target_;
  Connection ends_;
  bool gaudi3_;
  std::vector<std::uint32_t> sent_, asked_, arrived_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> fetched_;
};

// Returns the packets resent.
double random_traffic(Chip chip, RigOptions options, unsigned seed) {
  return in_child([&] {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    options.seed = seed;
    options.settings = {"qp_context.cache_entries=4", "mmu.tlb_entries=8"};
    Rig rig(chip, options);
    std::mt19937 random(seed);
    for (unsigned port = 0; port < 3; ++port) rig.b.port(port, {.cq_entries = 8});
    std::deque<Flow> flows;
    for (unsigned number = 0; number < 24; ++number) flows.emplace_back(rig, number, random);
    for (Flow& flow : flows) flow.post(40);
    simulate();
    for (const Flow& flow : flows) flow.check();
    EXPECT_EQ(rig.total(&Counters::qp_errors) + rig.total(&Counters::mmu_faults), 0U) << rig.logged;
    for (const FaultCount& count : rig.bench.cluster().fault_counts())
      EXPECT_GT(count.strikes, 0U) << count.spec;
    return static_cast<double>(rig.total(&Counters::retransmitted_packets));
  });
}

const std::vector<std::string> kLossy{"link.drop=5%", "link.duplicate=5%", "link.reorder=5%",
                                      "link.corrupt=5%"};

TEST_P(Transport, random_work_survives_loss_duplication_reordering_and_corruption) {
  for (unsigned seed = 1; seed <= 4; ++seed)
    EXPECT_GT(random_traffic(GetParam(), {.faults = kLossy}, seed), 100);
}

TEST_P(Transport, random_stalls_on_each_seam_change_no_result) {
  for (const char* engine : {"doorbell_fifo", "qp_context", "scheduler", "wqe_fetch", "tx", "rx",
                             "mmu", "cq_writer", "all"}) {
    SCOPED_TRACE(engine);
    random_traffic(GetParam(), {.faults = {std::string("stall.") + engine + "=20%,for=700ns"}}, 5);
  }
}

HBLSIM_SUITE(LongTransport, chips_under_test());

TEST_P(LongTransport, random_work_survives_loss_and_stalls_together) {
  std::vector<std::string> faults = kLossy;
  faults.emplace_back("stall.all=5%,for=2us");
  for (unsigned seed = 10; seed < 110; ++seed) random_traffic(GetParam(), {.faults = faults}, seed);
}

struct Stream {
  Stream(Rig& rig, const bench::QpOptions& options, std::uint32_t bytes)
      : qp(rig.connect(options).a),
        source(rig.a, Memory::kDevice, bytes),
        target(rig.b, Memory::kDevice, bytes, 2) {
    run(qp, {.local = source.address, .remote = target.address, .size = bytes});
  }
  Qp& qp;
  Buffer source;
  Buffer target;
};

TEST_P(Transport, one_lost_packet_draws_one_nak_and_no_timeout) {
  Rig rig(GetParam(), {.faults = {"link.drop,nth=3,frames=requests"}});
  const Stream stream(rig, {.window = 6}, 6 * 8192);
  EXPECT_EQ(stream.target.now(), stream.source.data);
  // Go-back-N resends the third packet and the three behind it.
  EXPECT_EQ(rig.total(&Counters::retransmitted_packets), 4U);
  EXPECT_EQ(rig.total(&Counters::out_of_sequence_psns), 3U);
  EXPECT_EQ(rig.total(&Counters::timeouts), 0U);
}

TEST_P(Transport, a_lost_ack_costs_one_timeout_of_2_to_the_t_plus_2_microseconds) {
  Rig rig(GetParam(), {.faults = {"link.drop,nth=1,frames=acks"}});
  const Stream stream(rig, {.timeout = 10}, 8);
  ASSERT_EQ(stream.qp.requester_cqes.size(), 1U);
  EXPECT_NEAR(to_ns(stream.qp.requester_cqes[0].at) / 1e3, 4096 + 10, 10);
  EXPECT_EQ(rig.total(&Counters::duplicate_psns), 1U);
}

TEST_P(Transport, a_rendezvous_recovers_when_every_report_of_room_is_lost) {
  RigOptions options;
  for (int nth = 1; nth <= 33; ++nth) {
    options.faults.push_back(fmt::format("link.drop,nth={},at=100us,card=0,frames=acks", nth));
  }
  Rig rig(GetParam(), options);
  const auto [sender, receiver] =
      rig.connect({.entries = 32, .wq_type = wq_type::kRendezvous}, {.entries = 4, .timeout = 5});
  const Buffer source(rig.a, Memory::kDevice, 64);
  const Buffer target(rig.b, Memory::kDevice, 64);
  for (int i = 0; i < 50; ++i)
    receiver.post({.opcode = opcode::kWriteRendezvous, .remote = target.address, .size = 16});
  receiver.flush();
  simulate(100us);
  for (int i = 0; i < 50; ++i) sender.post({.local = source.address, .size = 64});
  sender.flush();
  simulate();
  EXPECT_GE(rig.total(&Counters::duplicate_psns), 1U);
  EXPECT_EQ(sender.requester_cqes.size(), 50U);
  EXPECT_EQ(receiver.requester_cqes.size(), 50U);
}

TEST_P(Transport, the_lower_priority_number_goes_first) {
  Rig rig(GetParam(), {.settings = {"scheduler.turns=1"}});
  const Buffer source(rig.a, Memory::kDevice, 1 << 20);
  const Buffer target(rig.b, Memory::kDevice, 1 << 20);
  Qp& slow = rig.connect().a;
  Qp& urgent = rig.connect().a;
  slow.write_requester_field(formats::requester::kSchedulerQueue, 52 + 3);
  for (Qp* qp : {&slow, &urgent}) {
    qp->post({.local = source.address, .remote = target.address, .size = 1 << 20});
    qp->flush();
  }
  simulate();
  EXPECT_LT(to_ns(urgent.requester_cqes.at(0).at), 0.65 * to_ns(slow.requester_cqes.at(0).at));
}

TEST_P(Transport, an_ack_is_asked_for_every_eight_packets) {
  Rig rig(GetParam());
  const Stream stream(rig, {.mtu_bytes = 1024}, 100 * 1024);
  EXPECT_EQ(rig.bench.cluster().counters({1, 0}).tx.frames, 100U / 8 + 1);
}

TEST_P(Transport, total_loss_ends_in_the_retry_error_after_254_retries) {
  Rig rig(GetParam(), {.faults = {"link.drop=1"}});
  const Stream stream(rig, {}, 3 * 8192);
  ASSERT_EQ(syndromes(stream.qp.port), std::vector<std::uint32_t>{gaudi2() ? 0x40U : 0x342U});
  EXPECT_EQ(rig.total(&Counters::retransmitted_packets), 254U * 3);
  EXPECT_NEAR(to_ns(stream.qp.port.events[0].at) / 1e6, 255 * 32.768, 1);
}

TEST_P(Transport, a_driver_can_restart_a_qp_that_ran_out_of_retries) {
  Rig rig(GetParam(), {.faults = {"link.drop,nth=1,frames=requests"}});
  rig.a.port(0, {.retry_limit = 0});
  const Stream stream(rig, {}, 8);
  EXPECT_EQ(stream.qp.port.events.size(), 1U);
  stream.qp.write_requester_field(formats::requester::kError, 0);
  simulate();
  EXPECT_EQ(stream.target.now(), stream.source.data);
  EXPECT_EQ(stream.qp.requester_cqes.size(), 1U);
}

}  // namespace
}  // namespace hblsim::test
