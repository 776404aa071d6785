// --rtl and --waves, as a user types them.
#include <fmt/core.h>

#include <bit>
#include <cstdlib>
#include <map>
#include <sstream>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

const std::string kSource = HBLSIM_SOURCE_DIR;
const std::string kSmallWrite = " -n 2 -- hbl_perf write-bw --size 32KiB --iters 1 --memory host";

std::string plug_in(const std::string& name) {
  return (build_dir() / "lib" / name).string() + ".so";
}

// The rest of the line after `label`.
std::string after(const std::string& text, const std::string& label) {
  const std::size_t found = text.find(label);
  if (found == std::string::npos) return "no " + label;
  const std::size_t start = found + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

class Rtl : public Shell {
 protected:
  double figure(const std::string& report, const std::string& field) const {
    return std::stod(after(read_file(scratch / report), '"' + field + "\": "));
  }

  // Returns the programs' output with RTL.
  std::string expect_same_with_rtl(const std::string& arguments, const std::string& rtl = "all",
                                   double time_tolerance = 0.05) {
    ok("hblsim run --strict --report model.json " + arguments);
    std::string out = ok("hblsim run --strict --report rtl.json --rtl " + rtl + " " + arguments);
    for (const char* field : {"data_packets", "payload_bytes", "wqes", "cqes"}) {
      EXPECT_GT(figure("model.json", field), 0) << field << " of " << arguments;
      EXPECT_EQ(figure("rtl.json", field), figure("model.json", field))
          << field << " of " << arguments;
    }
    EXPECT_GT(figure("rtl.json", "systemc_events"), figure("model.json", "systemc_events"));
    EXPECT_NEAR(figure("rtl.json", "active_time_ns") / figure("model.json", "active_time_ns"), 1,
                time_tolerance);
    return out;
  }
};

TEST_F(Rtl, the_demo_gives_the_same_data_packets_and_completions) {
  for (const char* command :
       {"-n 2 -- hbl_perf write-bw --size 1MiB --iters 20 --check",

        "-n 2 -- hbl_perf write-lat --size 8 --iters 200 --memory host --check",
        "-n 8 --topology server -- hbl_perf allreduce --size 64KiB --iters 1"}) {
    EXPECT_CONTAINS(expect_same_with_rtl(command), "data check passed");
  }
}

// More QPs than the cache holds. The order of accesses then decides how many miss.
TEST_F(Rtl, a_thrashing_context_cache_gives_the_same_results_and_time) {
  EXPECT_CONTAINS(expect_same_with_rtl(
                      "-n 2 -- hbl_perf write-bw --iters 20 --qps 300 --depth 16 --size 8 --check",
                      "all", 0.03),
                  "data check passed");
}

TEST_F(Rtl, gaudi3_gives_the_same_results_on_both_ports_of_a_macro) {
  EXPECT_CONTAINS(
      expect_same_with_rtl(
          "--chip gaudi3 -n 2 -- hbl_perf write-bw --size 3MiB --iters 2 --ports 2 --check"),
      "data check passed");
}

TEST_F(Rtl, a_plug_in_written_for_0_1_is_judged_by_its_checks) {
  const std::string old = " --rtl all,wqe_fetch=" + plug_in("old_wqe_fetch");
  EXPECT_CONTAINS(ok("hblsim stress --seeds 1-8" + old + " 2>&1"), "8 passed, 0 failed");
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=0\n");
  ok("hblsim run --traffic t --rtl all");
  const std::string said = sh("hblsim run --traffic t" + old).err;
  EXPECT_CONTAINS(said, "the checks are those of hblsim 0.1");
  EXPECT_CONTAINS(said, "syndrome 0x84");
}

TEST_F(Rtl, each_block_can_be_replaced_alone) {
  for (const char* block : {"qp_context", "wqe_fetch", "mmu", "cq_writer"}) {
    EXPECT_CONTAINS(expect_same_with_rtl(kSmallWrite + " --check", block), "data check passed");
  }
}

TEST_F(Rtl, the_vendors_perf_test_passes) {
  const char* program = std::getenv("HBLSIM_VENDOR_PERF_TEST");
  if (program == nullptr) GTEST_SKIP() << "HBLSIM_VENDOR_PERF_TEST is not set";
  for (const char* test : {"pp", "bw", "lt"}) {
    EXPECT_CONTAINS(
        expect_same_with_rtl(fmt::format("-- {0} -n 200 -t {1} -i 1 -g 0 -d hbl_0 : "
                                         "{0} -n 200 -t {1} -i 1 -g 0 -d hbl_1 127.0.0.1",
                                         program, test)),
        "Exiting OK");
  }
}

TEST_F(Rtl, bad_options_are_refused_by_name) {
  scratch.write("text.so", "text");
  const std::string not_rtl = (build_dir() / "lib/libhbl.so.1").string();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--rtl all --chip next", "covers gaudi2 and gaudi3, and the chip is next"},
      {"--chip gaudi3 --rtl wqe_fetch=" + plug_in("old_wqe_fetch"),
       "covers only gaudi2: it lacks `input gaudi3_i`"},
      {"--rtl port@0,wqe_fetch=" + plug_in("old_wqe_fetch"), "lacks `output driver_checks_o`"},
      {"--rtl mmu,tx", "unknown block 'tx'"},
      {"--rtl mmu=absent.so", "absent.so"},
      {"--rtl mmu=text.so", "cannot load the plug-in"},
      {"--rtl mmu=" + not_rtl, "is not an RTL plug-in"},
      {"--rtl mmu=" + plug_in("my_cq_writer"), "does not fit mmu: it lacks `input host_64k_i`"},
      {"--rtl-coverage c.dat", "--rtl-coverage needs --rtl"},
      {"--waves w.txt", "must end in .fst or .vcd"},
      {"--waves absent/w.fst", "absent/w.fst"},
      {"--waves w.fst --pcap w.fst", "both name w.fst"},
      {"--waves-cards 0", "--waves-cards needs --waves"},
      {"--waves w.fst --waves-cards 2", "--waves-cards"},
      {"--waves w.fst --waves-blocks nmu", "unknown block 'nmu'"},
      {"--waves w.fst --waves-window 5us", "is not FROM..TO"},
      {"--waves w.fst --waves-window 5us..4us", "does not end after it starts"}};
  for (const auto& each : cases)
    expect_refusal("hblsim run " + each.first + " -- true", each.second);
  EXPECT_CONTAINS(sh("hblsim run --rtl mmu --set mmu.tlb_ways=8 -- true").err,
                  "does not follow this value of mmu.tlb_ways");
}

// A VCD file's changes of value, by the signal's full name as GTKWave has it.
using Changes = std::vector<std::pair<std::int64_t, std::string>>;
using Signals = std::map<std::string, Changes>;

Signals parse_vcd(const std::string& text) {
  std::istringstream in(text);
  const auto next = [&] {
    std::string word;
    in >> word;
    return word;
  };
  std::vector<std::string> scopes{""};
  std::multimap<std::string, std::string> names;
  for (std::string word = next(); in && word != "$enddefinitions"; word = next()) {
    if (word == "$upscope") scopes.pop_back();
    if (word != "$scope" && word != "$var") continue;
    next();
    const std::string second = next();
    if (word == "$scope") {
      scopes.push_back(scopes.back() + second + ".");
      continue;
    }
    const std::string code = next();
    const std::string name = scopes.back() + next();
    names.emplace(code, second == "1" ? name : name + next());
  }

  std::map<std::string, Changes> by_code;
  std::int64_t time = 0;
  for (std::string word = next(); in; word = next()) {
    if (word[0] == '#') time = std::stoll(word.substr(1));
    if (word[0] == '#' || word[0] == '$') continue;
    Changes& changes = by_code[word[0] == 'b' ? next() : word.substr(1)];
    const std::string value = word[0] == 'b' ? word.substr(1) : word.substr(0, 1);
    if (changes.empty() || changes.back().second != value) changes.emplace_back(time, value);
  }
  Signals signals;
  for (const auto& each : names) signals[each.second] = by_code[each.first];
  return signals;
}

std::vector<std::int64_t> rises(const Changes& changes) {
  std::vector<std::int64_t> times;
  for (const auto& change : changes) {
    if (change.second == "1") times.push_back(change.first);
  }
  return times;
}

class Waves : public Rtl {
 protected:
  Signals read_fst(const std::string& name) const { return parse_vcd(ok("fst2vcd " + name)); }
};

TEST_F(Waves, model_and_rtl_signals_change_on_one_time_axis) {
  ok("hblsim run --rtl all --waves w.fst --report r.json" + kSmallWrite);
  Signals signals = read_fst("w.fst");
  const auto doorbells = rises(signals["hbl_0.port_1.doorbell_fifo.doorbell"]);
  ASSERT_EQ(doorbells.size(), 1);
  EXPECT_NEAR(static_cast<double>(doorbells[0]), 1e3 * figure("r.json", "active_start_ns"), 1);
  EXPECT_EQ(rises(signals["hbl_0.port_1.mac.sent"]).size(), 4);

  // The model sees each answer one clock period after the RTL has raised its valid.
  const auto offered = rises(signals["hbl_1.port_1.mmu.rtl.rsp_valid_o"]);
  const auto seen = rises(signals["hbl_1.port_1.mmu.rsp"]);
  ASSERT_EQ(offered.size(), 8);
  ASSERT_EQ(seen.size(), 8);
  for (std::size_t i = 0; i < seen.size(); ++i) EXPECT_EQ(seen[i] - offered[i], 2222);

  ok("hblsim run --rtl all --waves w.vcd" + kSmallWrite);
  EXPECT_TRUE(parse_vcd(read_file(scratch / "w.vcd")) == signals);
  EXPECT_EQ(ok("ls"), "r.json\nw.fst\nw.vcd\n");

  ok("hblsim run --rtl all --report unseen.json" + kSmallWrite);
  const auto hash = [&](const char* report) {
    return after(read_file(scratch / report), "trace_hash");
  };
  EXPECT_EQ(hash("r.json"), hash("unseen.json"));
}

TEST_F(Waves, a_long_run_keeps_signals_that_appear_late) {
  // The one CQE comes after more changes than are kept in memory.
  ok("hblsim run --rtl all --waves w.fst --waves-cards 0 -n 2 -- hbl_perf write-bw --size 4MiB "
     "--iters 1 --memory host");
  Signals signals = read_fst("w.fst");
  EXPECT_EQ(rises(signals["hbl_0.port_1.mac.sent"]).size(), 512);
  EXPECT_EQ(rises(signals["hbl_0.port_1.cq_writer.rsp"]).size(), 1);
  EXPECT_EQ(rises(signals["hbl_0.port_1.cq_writer.rtl.rsp_valid_o"]).size(), 1);
}

TEST_F(Waves, filters_keep_only_their_window_card_and_blocks) {
  ok("hblsim run --rtl all --waves all.fst" + kSmallWrite);
  const auto arrivals = rises(read_fst("all.fst")["hbl_1.port_1.mac.received"]);
  ASSERT_EQ(arrivals.size(), 4);
  const std::int64_t from_ns = arrivals[1] / 1000 - 10;
  const std::int64_t to_ns = arrivals[2] / 1000 + 10;
  ok(fmt::format(
      "hblsim run --rtl all --waves w.fst --waves-cards 1 --waves-blocks mac,qp_context "
      "--waves-window {}ns..{}ns{}",
      from_ns, to_ns, kSmallWrite));
  Signals signals = read_fst("w.fst");
  for (const auto& each : signals) {
    EXPECT_TRUE(each.first.starts_with("hbl_1.port_1.mac.") ||
                each.first.starts_with("hbl_1.port_1.qp_context."))
        << each.first;
    EXPECT_EQ(each.second.front().first, 1000 * from_ns) << each.first;
    EXPECT_LE(each.second.back().first, 1000 * to_ns) << each.first;
  }
  EXPECT_EQ(rises(signals["hbl_1.port_1.mac.received"]), std::vector({arrivals[1], arrivals[2]}));
  EXPECT_FALSE(rises(signals["hbl_1.port_1.qp_context.rtl.clk_i"]).empty());
}

TEST_F(Waves, the_file_is_whole_after_the_program_crashes) {
  const Outcome outcome = sh("hblsim run --rtl all --waves w.fst -- crash_after_doorbell");
  EXPECT_EQ(outcome.status, 128 + 11) << outcome.err;
  Signals signals = read_fst("w.fst");
  EXPECT_EQ(rises(signals["hbl_0.port_1.doorbell_fifo.doorbell"]).size(), 1);
  EXPECT_FALSE(rises(signals["hbl_0.port_1.wqe_fetch.rtl.work_valid_o"]).empty());
}

TEST_F(Waves, each_layouts_command_makes_the_signals_that_it_shows) {
  ok("ln -s " + kSource + "/waves");
  for (const std::string name : {"write", "retransmission", "mmu_fault"}) {
    const std::string layout = read_file(fmt::format("{}/waves/{}.gtkw", kSource, name));
    ok("hblsim " + after(layout, "[*] hblsim "));
    Signals signals = read_fst(name + ".fst");
    std::istringstream lines(layout);
    unsigned shown = 0;
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("hbl_")) continue;
      ++shown;
      EXPECT_GE(signals[line].size(), 2) << line << " does not change in " << name;
    }
    EXPECT_GE(shown, 15);
  }
}

const std::string kWrapsItsCq =
    " -n 2 -- hbl_perf write-bw --size 8 --iters 9000 --batch 64 --check";

TEST_F(Rtl, the_example_plug_in_passes) {
  EXPECT_CONTAINS(expect_same_with_rtl(kWrapsItsCq, "all,cq_writer=" + plug_in("my_cq_writer")),
                  "data check passed");
}

TEST_F(Waves, a_mismatch_stops_the_run_and_its_command_shows_it) {
  const Outcome first =
      sh("hblsim run --waves=old.fst --waves-blocks cq_writer --report r.json --rtl cq_writer=" +
         plug_in("my_buggy_cq_writer") + kWrapsItsCq);
  EXPECT_EQ(first.status, 125);
  EXPECT_EQ(figure("r.json", "exit_status"), 125);
  EXPECT_CONTAINS(first.err, "ns in cq_writer of hbl_");
  EXPECT_EQ(after(first.err, "  field        "), "write_address_o");
  // The first CQE of the second lap lands one ring too high.
  const std::uint64_t actual = std::stoull(after(first.err, "  actual       "), nullptr, 16);
  const std::uint64_t excess =
      actual - std::stoull(after(first.err, "  expected     "), nullptr, 16);
  EXPECT_TRUE(std::has_single_bit(excess)) << first.err;

  const Outcome again = sh(after(first.err, "run:\n"));
  EXPECT_EQ(after(again.err, "RTL mismatch"), after(first.err, "RTL mismatch"));
  const std::string card = after(first.err, "cq_writer of ").substr(0, 5);
  for (const char* file : {"old.fst", "mismatch.fst"}) {
    const Changes addresses = read_fst(file)[card + ".port_1.cq_writer.rtl.write_address_o[63:0]"];
    ASSERT_FALSE(addresses.empty()) << file;
    EXPECT_EQ(std::stoull(addresses.back().second, nullptr, 2), actual) << file;
  }
}

using LongRtl = Rtl;

TEST_F(LongRtl, the_example_builds_outside_the_tree) {
  ok(fmt::format("cp -r {}/rtl_model/example mine && cmake -S mine -B mine/build -G Ninja "
                 "-DCMAKE_PREFIX_PATH={} && ninja -C mine/build",
                 kSource, build_dir().string()),
     600);
  expect_same_with_rtl(kWrapsItsCq, "cq_writer=mine/build/my_cq_writer.so");
}

TEST_F(LongRtl, stress_catches_every_planted_bug) {
  const std::string out =
      ok(fmt::format("{}/tests/rtl_model/plant_bugs.sh {}", kSource, build_dir().string()), 3000);
  fmt::print("{}", out);
  EXPECT_GE(std::stoi(after(out, "caught: ")), 20);
}

TEST_F(LongRtl, the_default_campaign_catches_98_percent_of_mechanical_mutants) {
  const std::string out =
      ok(fmt::format("{}/tests/rtl_model/mutants.sh {} work", kSource, build_dir().string()), 3000);
  fmt::print("{}", out);
  EXPECT_GE(std::stoi(after(out, "caught: ")), 200);
}

TEST_F(LongRtl, stress_covers_95_percent_of_the_lines) {
  ok("ninja -C " + build_dir().string() + " rtl_coverage", 1000);
  const Outcome outcome = sh("hblsim stress --rtl all --rtl-coverage rtl.dat --seeds 1-200", 2000);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const std::string block : {"qp_context", "wqe_fetch", "mmu", "cq_writer"}) {
    EXPECT_GE(std::stod(after(outcome.err, "coverage of " + block + ": lines ")), 95)
        << outcome.err;
  }
}

}  // namespace
}  // namespace hblsim::test
