// The fuzz targets, on seeded random inputs and on those that once found a fault.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "tests/fuzz/targets.h"
#include "tests/support/command.h"

namespace hblsim::fuzz {
namespace {

struct Target {
  const char* name;
  Tally (*run)(Input);
  unsigned inputs;
  unsigned most_bytes;
};

void replay(const std::string& name, Tally (*run)(Input)) {
  unsigned cases = 0;
  for (const auto& file : std::filesystem::directory_iterator(TEST_SOURCE_DIR "/cases/" + name)) {
    const std::string input = test::read_file(file.path());
    EXPECT_NO_THROW(run({reinterpret_cast<const std::uint8_t*>(input.data()), input.size()}))
        << file.path();
    ++cases;
  }
  EXPECT_GT(cases, 0U);
}

class Fuzz : public testing::TestWithParam<Target> {};

TEST_P(Fuzz, takes_or_refuses_any_input) {
  const Target& target = GetParam();
  Tally total;
  const unsigned first = GTEST_FLAG_GET(random_seed) * target.inputs;
  for (unsigned seed = first; seed < first + target.inputs; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    std::vector<std::uint8_t> input(random() % target.most_bytes);
    for (std::uint8_t& byte : input) byte = static_cast<std::uint8_t>(random());
    Tally tally;
    ASSERT_NO_THROW(tally = target.run(input));
    total.accepted += tally.accepted;
    total.refused += tally.refused;
  }
  EXPECT_GT(total.accepted, target.inputs / 10);
  EXPECT_GT(total.refused, target.inputs / 10);
}

TEST(FuzzCases, of_the_channel) { replay("channel", channel); }

constexpr std::array kTargets{
    Target{"ioctls", ioctls, 300, 600},   Target{"channel", channel, 40, 100},
    Target{"work", work, 300, 600},       Target{"instructions", instructions, 1000, 4000},
    Target{"packets", packets, 300, 600}, Target{"recordings", recordings, 60, 40},
    Target{"config", config, 150, 60},    Target{"topology", topology, 200, 40},
    Target{"traffic", traffic, 100, 40}};

INSTANTIATE_TEST_SUITE_P(Seeded, Fuzz, testing::ValuesIn(kTargets),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace hblsim::fuzz
