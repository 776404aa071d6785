// What only a C or C++ caller can do. python_test.py covers the behaviour of each function.
#include <gmock/gmock.h>

#include <memory>
#include <systemc>
#include <thread>

#include "hblsim.h"
#include "tests/support/refusal.h"

namespace hblsim::test {
namespace {

using Owned = std::unique_ptr<hblsim_instance, decltype(&hblsim_destroy)>;

Owned case_of(const char* chip, std::uint64_t seed) {
  return {hblsim_create_case(hblsim_generate_case(chip, seed), 0), hblsim_destroy};
}

// The time of its verdict, or 0 unless it passes.
std::uint64_t play(const char* chip, std::uint64_t seed) {
  const Owned sim = case_of(chip, seed);
  hblsim_event event{};
  while (hblsim_run(sim.get(), HBLSIM_FOREVER, &event) == 1) {
  }
  return event.kind == HBLSIM_CASE_PASSED ? event.time_ps : 0;
}

TEST(Api, threads_play_cases_side_by_side_as_they_would_alone) {
  const std::array chips{"gaudi2", "gaudi3", "next"};
  std::array<std::uint64_t, chips.size()> ends{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(chips.size());
    for (std::size_t i = 0; i < chips.size(); ++i) {
      threads.emplace_back([&, i] { ends[i] = play(chips[i], 2); });
    }
  }
  for (std::size_t i = 0; i < chips.size(); ++i) {
    EXPECT_NE(ends[i], 0) << chips[i];
    EXPECT_EQ(ends[i], play(chips[i], 2)) << chips[i];
  }
}

TEST(Api, a_running_systemc_simulation_can_use_it) {
  std::uint64_t end = 0;
  sc_core::sc_spawn([&] {
    sc_core::wait(1, sc_core::SC_NS);
    end = play("gaudi2", 2);
    sc_core::wait(1, sc_core::SC_NS);
  });
  sc_core::sc_start();
  EXPECT_NE(end, 0);
  EXPECT_EQ(sc_core::sc_time_stamp(), sc_core::sc_time(2, sc_core::SC_NS));
}

TEST(Api, a_case_can_be_destroyed_at_any_event) {
  for (int events = 0; events < 2000; events = 10 * events + 1) {
    const Owned sim = case_of("gaudi2", 2);
    ASSERT_EQ(hblsim_take_dma(sim.get(), 1), 0);
    hblsim_event event{};
    for (int i = 0; i < events; ++i) ASSERT_GE(hblsim_run(sim.get(), HBLSIM_FOREVER, &event), 0);
  }
}

TEST(Api, null_is_a_default_or_an_error) {
  EXPECT_EQ(hblsim_api_version(), HBLSIM_API_VERSION);
  const Owned sim(hblsim_create(nullptr, nullptr, nullptr), hblsim_destroy);
  ASSERT_NE(sim, nullptr);
  EXPECT_EQ(hblsim_reset(nullptr, 0), -1);
  EXPECT_STREQ(hblsim_error(), "the instance is null");
  EXPECT_EQ(hblsim_read_memory(sim.get(), 0, 0, nullptr, 4), -1);
  EXPECT_STREQ(hblsim_error(), "the buffer is null");
  EXPECT_EQ(hblsim_run(sim.get(), 0, nullptr), -1);
  EXPECT_EQ(hblsim_create_case(nullptr, 0), nullptr);
  EXPECT_CONTAINS(hblsim_error(), "hblsim-traffic 1");
  hblsim_destroy(nullptr);
}

}  // namespace
}  // namespace hblsim::test
