// The example that does an all-gather through the whole stack, and the manual's study with it.
#include <fmt/core.h>

#include <sstream>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

const std::string kServer = " --chip gaudi3 --topology server ";

class AllGatherExample : public Shell {
 protected:
  struct Row {
    double bytes, stores, wq_bytes, latency_us, gbps;
  };

  void SetUp() override { ok("hblsim wiring" + kServer + "> wiring.txt"); }

  Outcome gather(const std::string& arguments) const {
    return sh("hblsim run --report r.json" + kServer + "-- all_gather " + arguments, 600);
  }
  std::vector<Row> rows_of(const std::string& way, const std::string& sizes) const {
    const Outcome outcome = gather("wiring.txt " + way + " " + sizes);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_CONTAINS(outcome.out, "all results are right");
    EXPECT_FALSE(contains(outcome.err, "warning")) << outcome.err;
    std::istringstream table(outcome.out.substr(outcome.out.find('\n') + 1));
    std::vector<Row> rows;
    for (Row row{}; table >> row.bytes >> row.stores >> row.wq_bytes >> row.latency_us >> row.gbps;)
      rows.push_back(row);
    return rows;
  }
};
using LongAllGatherExample = AllGatherExample;

TEST_F(AllGatherExample, the_patcher_and_the_host_move_the_same_checked_data) {
  constexpr double kPorts = 21;
  std::vector<std::string> work;
  for (const std::string way : {"patcher", "host"}) {
    const std::vector<Row> rows = rows_of(way, "96 4096 262144");
    ASSERT_EQ(rows.size(), 3U);
    work.push_back(ok("jq -c '[.payload_bytes, .latency_budget.wqes]' r.json"));
    const bool patched = way == "patcher";
    EXPECT_EQ(ok("jq '.latency_budget.stages | has(\"patcher\")' r.json"),
              patched ? "true\n" : "false\n");
    for (const Row& row : rows) {
      // Two descriptors of four stores for each of the 11 macros that have an internal port, or two
      // doorbells for each port.
      EXPECT_EQ(row.stores, patched ? 2 * 4 * 11 : 2 * kPorts);
      EXPECT_EQ(row.wq_bytes, patched ? 0 : kPorts * (32 + 16 + 2 * 16));
      EXPECT_LT(row.gbps, kPorts * 200);
    }
  }
  EXPECT_EQ(work[0], work[1]);
}

TEST_F(AllGatherExample, wrong_data_and_wrong_arguments_fail) {
  const std::pair<const char*, const char*> cases[] = {
      {"wiring.txt firmware 4096", "usage: all_gather"},
      {"wiring.txt host 4KiB", "a size is a multiple of 32"},
      {"r.json host 4096", "r.json is not what 'hblsim wiring' prints"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = gather(arguments);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_CONTAINS(outcome.err, cause);
  }
  // So late a translation is of the neighbour's part, and that page is then lost.
  const Outcome spoilt = sh("hblsim run --fault mmu.fault,nth=60,card=2" + kServer +
                            "-- all_gather wiring.txt patcher 1048576");
  EXPECT_EQ(spoilt.status, 1);
  EXPECT_CONTAINS(spoilt.err, "of a card's result is wrong");
}

TEST_F(LongAllGatherExample, the_manual_shows_what_the_study_gives) {
  const std::string sizes = "4096 16384 65536 262144 1048576 4194304 16777216";
  const std::vector<Row> patcher = rows_of("patcher", sizes);
  const std::vector<Row> host = rows_of("host", sizes);
  ASSERT_EQ(patcher.size(), 7U);
  ASSERT_EQ(host.size(), 7U);
  const std::string page = read_file(HBLSIM_SOURCE_DIR "/docs/internals/patcher.md");
  for (std::size_t i = 0; i < host.size(); ++i) {
    EXPECT_CONTAINS(page,
                    fmt::format("B | {:.2f} | {:.2f} | {:.1f} | {:.1f} |", patcher[i].latency_us,
                                host[i].latency_us, patcher[i].gbps, host[i].gbps));
  }
}

}  // namespace
}  // namespace hblsim::test
