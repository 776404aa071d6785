#include "cli/printed_number.h"

#include <gtest/gtest.h>

#include <array>

namespace hblsim::cli {
namespace {

std::string shown(const std::optional<Reading>& reading) {
  if (!reading) return "none";
  if (reading->text.empty()) return reading->doubt.empty() ? "empty" : "refused";
  return reading->text + reading->unit + (reading->doubt.empty() ? "" : "?");
}

TEST(PrintedNumber, AHeadlineIsTheWholeNumberOrIsRefused) {
  const std::vector<std::array<std::string, 2>> cases{{"latency 1.803 us", "1.803us"},
                                                      {"bandwidth 20.98Gb/s \t", "20.98Gb/s"},
                                                      {"1.5e-05 us", "1.5e-05us"},
                                                      {"t=2E+3 ns", "2E+3ns"},
                                                      {"1,234.5 us", "1234.5us"},
                                                      {"1,234,567 ns", "1234567ns"},
                                                      {"1.234,5 us", "1234.5us"},
                                                      {"1'234.5 us", "1234.5us"},
                                                      {"1_000 ns", "1000ns"},
                                                      {"1\u202F234.5\u00A0us", "1234.5us"},
                                                      {"gain -3.5 us", "-3.5us"},
                                                      {"gain \u22123.5 us", "-3.5us"},
                                                      {"lat: .5 ms", ".5ms"},
                                                      {"lat.....12 us", "12us"},
                                                      {"lat-12 us", "12us"},
                                                      {"p99:12 us", "12us"},
                                                      {"12 \u00B5s", "12us"},
                                                      {"12 \u03BCs", "12us"},
                                                      {"\x1B[32m12.5\x1B[0m us\x1B[0m", "12.5us"},
                                                      {"12.3 \u00B1 0.4 us", "12.3us"},
                                                      {"12.3+/-0.4 us", "12.3us"},
                                                      {"4096 234.5 us", "234.5us"},
                                                      {"1 234.5 us", "234.5us?"},
                                                      {"1,234 us", "refused"},
                                                      {"1,5 us", "refused"},
                                                      {"12,34.5 us", "refused"},
                                                      {"1.2.3 us", "refused"},
                                                      {"3-5 us", "refused"},
                                                      {"1/2/3 ms", "refused"},
                                                      {"2*10^-5 us", "refused"},
                                                      {"0x10 us", "refused"},
                                                      {"-nan us", "refused"},
                                                      {"inf Gb/s", "refused"},
                                                      {std::string(500, '7') + " us", "refused"},
                                                      {"3 items", "none"},
                                                      {"5 us or so", "none"}};
  for (const auto& [line, wanted] : cases) EXPECT_EQ(shown(read_headline(line)), wanted) << line;
}

TEST(PrintedNumber, AFigureIsNeverAPartOfANumber) {
  const std::vector<std::array<std::string, 3>> cases{
      {"([0-9.]+) us", "took 1.5e-05 us", "1.5e-05"},
      {"took ([0-9.]+)", "took 1.5e-05 us", "1.5e-05"},
      {"([0-9]+) us", "took 12.75 us", "12.75"},
      {"([0-9.]+) us", "gain -3 us", "-3"},
      {"([0-9.]+) us", "took 1,234.5 us", "refused"},
      {"took ([0-9.]+)", "took 1,5 us", "refused"},
      {"([0-9,.]+) us", "took 1,234.5 us", "1,234.5"},
      {",([0-9.]+)$", "64,125.5", "125.5"},
      {"^([0-9]+)", "64,12.5,3", "64"},
      {"([0-9]+)\\.", "12.75", "12"},
      {"([0-9]+)$", "hbl-3", "3"},
      {"is ([0-9]+)", "it is 14.", "14"},
      {"mode (.*)", "mode 1e5x", "1e5x"},
      {"(x)?y", "y", "empty"}};
  for (const auto& [expression, line, wanted] : cases) {
    EXPECT_EQ(shown(read_figure(Pattern(expression), line)), wanted) << expression << ", " << line;
  }
}

}  // namespace
}  // namespace hblsim::cli
