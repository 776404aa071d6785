#include <iostream>
#include <sstream>
#include <vector>

#include "tests/examples/simulation.h"

namespace hblsim::test {
namespace {

struct Sample {
  int round;
  int resident_kib;
  int descriptors;
  int mappings;
};

std::vector<Sample> samples_in(const std::string& text) {
  std::vector<Sample> samples;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (word != "sample") continue;
    Sample& sample = samples.emplace_back();
    words >> sample.round >> sample.resident_kib >> sample.descriptors >> sample.mappings;
  }
  return samples;
}

// From halfway, when every port has been used and the pools have reached their size.
void expect_flat(const std::vector<Sample>& samples, int allowed_kib) {
  ASSERT_GE(samples.size(), 10U);
  const Sample& halfway = samples[samples.size() / 2];
  EXPECT_GT(halfway.resident_kib, 0);
  for (const Sample& sample : samples) {
    EXPECT_EQ(sample.descriptors, halfway.descriptors) << "after round " << sample.round;
#if !HBLSIM_SANITIZE  // AddressSanitizer keeps what is freed
    EXPECT_LE(sample.mappings, halfway.mappings + 4) << "after round " << sample.round;
    EXPECT_LE(sample.resident_kib, halfway.resident_kib + allowed_kib)
        << "after round " << sample.round;
#endif
  }
}

// `options` are hblsim's, and `verbs` is direct or standard.
void soak(const std::string& options, const std::string& verbs, int rounds, int wqes,
          int allowed_kib) {
  const Scratch scratch;
  const std::string report = scratch / "report.json";
  const Outcome outcome =
      run("exec hblsim run " + options + " --report " + report +
              " --fault link.drop=0.05% --fault link.corrupt=0.02% --fault link.duplicate=0.05%"
              " --fault link.reorder=0.02% --fault link.down=0.005%,for=30us -- soak_guest $$ " +
              verbs + " 1 " + std::to_string(rounds) + " " + std::to_string(wqes),
          3000);
  std::cout << outcome.out << outcome.err;
  ASSERT_EQ(outcome.status, 0);
  for (const char* mistake : {"bad munmap", "leaked mappings"})
    EXPECT_EQ(outcome.err.find(mistake), std::string::npos) << mistake;
  const Simulation result{outcome, read_file(report)};
  EXPECT_GE(result.figure("whole rounds "), rounds);
  EXPECT_GE(result.figure("verified wqes "), wqes);
  for (const char* label : {"killed opening ", "killed writing ", "killed closing "}) {
    EXPECT_GE(result.figure(label), rounds / 40) << label;
  }
  EXPECT_EQ(run("jq -c '[.reproducible, [.faults[].strikes > 0]]' " + report).out,
            "[true,[true,true,true,true,true]]\n");
  expect_flat(samples_in(outcome.out), allowed_kib);
}

void short_soak(const std::string& options, const std::string& verbs, int wqes = 60'000) {
  soak(options, verbs, 60, wqes, 4096);
}

TEST(Soak, OnGaudi2) { short_soak("--chip gaudi2", "direct"); }
TEST(Soak, OnGaudi3) { short_soak("--chip gaudi3", "direct"); }
TEST(Soak, OnNext) { short_soak("--chip next", "standard"); }
TEST(Soak, OnGaudi2WithStandardVerbs) { short_soak("--chip gaudi2", "standard"); }
TEST(Soak, OnRtl) { short_soak("--rtl all", "direct"); }

TEST(LongSoak, OnGaudi2) { soak("--chip gaudi2", "direct", 2000, 10'000'000, 1024); }
TEST(LongSoak, OnNext) { soak("--chip next", "standard", 1000, 3'000'000, 1024); }
TEST(LongSoak, OnGaudi3WithStandardVerbs) {
  soak("--chip gaudi3", "standard", 1000, 3'000'000, 1024);
}
TEST(LongSoak, OnRtl) { soak("--rtl all", "direct", 500, 1'000'000, 1024); }

}  // namespace
}  // namespace hblsim::test
