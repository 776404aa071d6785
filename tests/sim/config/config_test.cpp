#include <gtest/gtest.h>

#include "sim/config/param_table.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/config/toml_file.h"
#include "tests/support/command.h"
#include "tests/support/refusal.h"

namespace hblsim {
namespace {

using namespace std::chrono_literals;
using test::refusal;

class Params : public testing::Test {
 protected:
  Params() {
    table.declare({"pcie.latency_ns", &latency, 0.1, 1e9});
    table.declare({"pcie.gbps", &gbps, 1, 1e4});
    table.declare({"tx.buffer_bytes", &bytes, 1, 1e19});
    table.declare({"mmu.tlb_entries", &entries, 1, 4096, Basis::kAssumed, "", "", true});
    table.declare({"rx.pause", &pause, 0, 1});
  }

  ParamTable table;
  Time latency{0};
  double gbps = 0;
  std::uint64_t bytes = 0;
  std::uint32_t entries = 0;
  bool pause = false;
};

TEST_F(Params, TakeValuesAsPeopleWriteThem) {
  const std::vector<std::array<const char*, 3>> cases{
      {"pcie.latency_ns", "260", "260"},    {"pcie.latency_ns", "0.1", "0.1"},
      {"PCIE.Latency", " 1.5 US ", "1500"}, {"pcie.latency-ns", "2µs", "2000"},
      {"pcie.latency", "2\u03BCs", "2000"}, {"pcie.latency", "2 \u03BCsec", "2000"},
      {"pcie.latency", "1e-3s", "1000000"}, {"pcie.gbps", "31.5GB/s", "252"},
      {"pcie.gbps", "100 Gb/s", "100"},     {"pcie.gbps", "16GBps", "128"},
      {"pcie.gbps", "16Gbps", "16"},        {"pcie.gbps", "16 GBPS", "16"},
      {"pcie.gbps", "500MBps", "4"},        {"pcie.gbps", "2500 Mb/sec", "2.5"},
      {"pcie.gbps", "0.125 TB/s", "1000"},  {"pcie.gbps", "1GiB/s", "8.589934592"},
      {"pcie.gbps", "1.6tbps", "1600"},     {"tx.buffer", "1.5MiB", "1572864"},
      {"tx.buffer", "4k", "4096"},          {"tx.buffer", "4kB", "4000"},
      {"tx.buffer", "1_000", "1000"},       {"tx.buffer", "9007199254740993", "9007199254740993"},
      {"mmu.tlb_entries", "0x40", "64"},    {"mmu.tlb_entries", "016", "16"},
      {"rx.pause", "ON", "true"},           {"rx.pause", "False", "false"}};
  for (const auto& c : cases) {
    table.set(c[0], c[1]);
    EXPECT_EQ(table.find(c[0]).text(), c[2]) << c[0] << " = " << c[1];
  }
  EXPECT_EQ(latency, 1ms);
}

TEST_F(Params, RefusalsNameTheKeyAndWhatWouldBeAccepted) {
  const std::vector<std::array<const char*, 3>> cases{
      {"pcie.latncy_ns", "1", "did you mean 'pcie.latency_ns'?"},
      {"tlb_entries", "1", "did you mean 'mmu.tlb_entries'?"},
      {"zzz", "1", "`hblsim params` lists them"},
      {"pcie.latency", "2s", "pcie.latency_ns: '2s' is outside the range 0.1 to 1000000000 ns"},
      {"pcie.latency", "3KiB", "ns, ps, us"},
      {"pcie.latency", "-1", "zero or more"},
      {"pcie.latency", "nan", "not a number"},
      {"pcie.latency", "1,5", "not a number"},
      {"pcie.latency", "", "not a number"},
      {"pcie.gbps", "3gb/s", "Gbit/s, Gbyte/s"},
      {"mmu.tlb_entries", "48", "not a power of two"},
      {"mmu.tlb_entries", "1.5", "not a whole number"},
      {"rx.pause", "maybe", "false, true"}};
  for (const auto& c : cases) EXPECT_CONTAINS(refusal([&] { table.set(c[0], c[1]); }), c[2]);
  EXPECT_EQ(latency, 0ns);
  EXPECT_EQ(entries, 0U);
}

TEST(Quantities, ADurationNeedsItsUnit) {
  EXPECT_EQ(parse_duration("2.5ms"), 2500us);
  EXPECT_EQ(parse_duration("0"), 0ns);
  EXPECT_CONTAINS(refusal([] { parse_duration("10"); }), "needs a unit");
  EXPECT_CONTAINS(refusal([] { parse_duration("0x1f"); }), "needs a unit");
  EXPECT_CONTAINS(refusal([] { parse_duration("1e9h"); }), "over the limit");
  EXPECT_EQ(format_duration(1500ns), "1.5 us");
  EXPECT_EQ(format_duration(5s), "5 s");
}

TEST(Quantities, ListsTakeRanges) {
  EXPECT_EQ(parse_indices("port", "1-3, 8", 24), (std::vector<unsigned>{1, 2, 3, 8}));
  EXPECT_CONTAINS(refusal([] { parse_indices("port", "24", 24); }), "range 0 to 23");
  EXPECT_CONTAINS(refusal([] { parse_indices("port", "3-1", 24); }), "not a rising range");
  EXPECT_CONTAINS(refusal([] { parse_indices("seed", "0-4e9", 1ULL << 32); }), "more than");
}

TEST(TomlFile, GivesTheSameSettingsHoweverItWasSaved) {
  const test::Scratch scratch;
  for (const char* text : {"version = 1\n[pcie]\nlatency = '1us'\ngbps = 2.5\n",
                           "\xEF\xBB\xBFVersion = 1\r\n[PCIe]\r\nLatency = '1us'\r\ngbps = 2.5",
                           "\r\rpcie.latency = \"1us\" # slow\rpcie.gbps\u00A0= 2.50\r"}) {
    const std::vector<Setting> settings = read_toml_file(scratch.write("a.toml", text));
    ASSERT_EQ(settings.size(), 2U) << text;
    EXPECT_EQ(settings[0].key + "=" + settings[0].values.at(0), "pcie.latency=1us");
    EXPECT_EQ(settings[1].key + "=" + settings[1].values.at(0), "pcie.gbps=2.5");
    EXPECT_EQ(settings[1].place, scratch / "a.toml:4");
  }
}

TEST(TomlFile, RefusalsGiveFileLineAndCause) {
  const test::Scratch scratch;
  std::string deep = "a";
  for (int i = 0; i < 100'000; ++i) deep += ".a";
  const std::vector<std::array<std::string, 2>> cases{
      {"\nversion = 2", "a.toml:2: this hblsim reads version 1, not version 2"},
      {"\n\nx = 3us", "a.toml:3: "},
      {"x = 3us", "needs quotes"},
      {"X = 1\nx = 2", "a.toml:2: x is set twice"},
      {"x = 2024-01-01", "a.toml:1: x takes numbers"},
      {std::string("\xFF\xFEx\0", 4), "UTF-16"},
      {"x = " + std::string(1000, '['), "a.toml:1: "},
      {deep + " = 1", "dots in a line"},
      {std::string(kMaxInputBytes + 1, '#'), "limit of 4 MiB"}};
  for (const auto& c : cases) {
    EXPECT_CONTAINS(refusal([&] { read_toml_file(scratch.write("a.toml", c[0])); }), c[1]);
  }
  EXPECT_CONTAINS(refusal([&] { read_toml_file(scratch / "none"); }), "No such file");
  EXPECT_CONTAINS(refusal([&] { read_toml_file(scratch / ""); }), "Is a directory");
}

}  // namespace
}  // namespace hblsim
