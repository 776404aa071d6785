// Real Linux judges the fake kernel: both answer the questions of linux_checks.
#include <fnmatch.h>
#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "tests/examples/simulation.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;
using Answers = std::map<std::string, std::string>;

const std::string kFolder = TEST_SOURCE_DIR;

const std::string kBoot = kFolder + "/boot.sh " + (build_dir() / "debian-kernel").string() +
                          " $(command -v linux_checks) ";

std::vector<std::string> lines_in(const std::string& text) {
  std::vector<std::string> all;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) all.push_back(line);
  return all;
}

Answers parse(const std::string& output) {
  Answers answers;
  for (const std::string& line : lines_in(output)) {
    const std::size_t colon = line.find(": ");
    EXPECT_TRUE(answers.emplace(line.substr(0, colon), line.substr(colon + 2)).second) << line;
  }
  return answers;
}

Answers answers_of(const std::string& command, int limit_s) {
  const Outcome outcome = run(command, limit_s);
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  return parse(outcome.out);
}

Answers simulated() {
  return answers_of(
      "hblsim run --chip next --set driver.enforce_memlock=true -- "
      "linux_checks /sys/class/infiniband/hbl_0/device",
      120);
}

// How many differences each pattern of a file has excused.
using Uses = std::map<std::string, int>;

Uses patterns_in(const std::string& file) {
  Uses uses;
  const std::string text = read_file(kFolder + "/" + file);
  for (const std::string& line : lines_in(text)) {
    if (!line.empty() && line[0] != '#') uses[line] = 0;
  }
  return uses;
}

bool excuse(Uses& uses, const std::string& line) {
  const auto found = std::ranges::find_if(uses, [&](const auto& use) {
    return fnmatch(use.first.c_str(), line.c_str(), FNM_EXTMATCH) == 0;
  });
  if (found != uses.end()) ++found->second;
  return found != uses.end();
}

Uses expect_agreement(Answers real, Answers fake) {
  Uses uses = patterns_in("differences.txt");
  for (const auto& [name, answer] : real) fake.emplace(name, "absent");
  int same = 0;
  for (const auto& [name, answer] : fake) {
    const std::string& wanted = real.emplace(name, "absent").first->second;
    if (answer == wanted) {
      ++same;
      continue;
    }
    const std::string line = (name + ": ").append(answer);
    EXPECT_TRUE(excuse(uses, line)) << line << "\nbut on Linux: " << wanted;
  }
  EXPECT_GE(same, 550);
  return uses;
}

TEST(Linux, TheFakeKernelGivesItsRecordedAnswers) {
  const Answers recorded = parse(read_file(kFolder + "/linux.txt"));
  for (const auto& [pattern, uses] : expect_agreement(recorded, simulated())) {
    EXPECT_GT(uses, 0) << "this no longer differs: " << pattern;
  }
}

TEST(LongLinux, TheFakeKernelAnswersAsDebiansDoes) {
  expect_agreement(answers_of(kBoot + "/sys/bus/pci/devices/0000:01:00.0", 1800), simulated());
}

// Other events change nothing, and nor do other kinds of error for the same requests.
bool same_state_after(const std::string& fake, const std::string& real) {
  if (fake.find(", events: ") != std::string::npos) return true;
  return fake.find(", completions: ") != std::string::npos &&
         occurrences(fake, "[") == occurrences(real, "[") &&
         occurrences(fake, "success") == occurrences(real, "success");
}

// HBLSIM_WALK_ON_LINUX may name a file that holds the guest's output already.
TEST(LongLinux, ARandomWalkGoesAsOnSoftRoce) {
  constexpr std::size_t kEpisodes = 100, kSteps = 40, kLinesPerStep = 5;
  const std::string walk = "--walk 1 " + std::to_string(kEpisodes);
  const char* const recorded = std::getenv("HBLSIM_WALK_ON_LINUX");
  const auto real =
      lines_in(recorded != nullptr ? read_file(recorded) : run(kBoot + walk, 1800).out);
  const auto fake = lines_in(run("hblsim run --chip next -- linux_checks " + walk, 1800).out);
  ASSERT_EQ(real.size(), kEpisodes * kSteps * kLinesPerStep);
  ASSERT_EQ(fake.size(), real.size());
  Uses uses = patterns_in("walk_differences.txt");
  std::size_t same = 0;
  for (std::size_t first = 0; first < real.size(); first += kSteps * kLinesPerStep) {
    for (std::size_t i = first; i < first + kSteps * kLinesPerStep; ++i) {
      same += fake[i] == real[i] ? 1 : 0;
      if (fake[i] == real[i]) continue;
      const std::string line = fake[i] + " | Linux" + real[i].substr(real[i].find(": "));
      EXPECT_TRUE(excuse(uses, line.substr(line.find(' ') + 1))) << line;
      if (!same_state_after(fake[i], real[i])) break;
    }
  }
  std::printf("%zu answers of %zu are the same\n", same, real.size());
  EXPECT_GE(same, real.size() / 4);
}

class Trees : public testing::TestWithParam<std::string> {
 protected:
  static std::string look(const std::string& script) {
    const Scratch scratch;
    const Outcome outcome =
        run("hblsim run -q --chip " + GetParam() + " -- bash " + scratch.write("look.sh", script));
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
  }
};

// Soft-RoCE has one port and no parent, so it cannot judge these.
TEST_P(Trees, EveryLinkOfACardLeadsToItsPciFunction) {
  EXPECT_EQ(look(R"(
    realpath /sys/class/{infiniband/hbl_1,infiniband_verbs/uverbs1,accel/accel{,_controlD}1}/device \
      /sys/dev/char/{231:193,261:2}/device /sys/bus/pci/{devices,drivers/habanalabs}/0000:33:00.0 |
      uniq -c | xargs
    cd /sys/bus/pci/devices/0000:33:00.0
    readlink infiniband/hbl_1/device
    find -xtype l
    find infiniband/hbl_1/ports -mindepth 1 -maxdepth 1 -type d | wc -l
    echo $(cat vendor class current_link_width) $(od -An -tx2 -N2 config)
    cat current_link_speed)"),
            std::string("8 /sys/devices/pci0000:32/0000:32:00.0/0000:33:00.0\n"
                        "../../../0000:33:00.0\n24\n0x1da3 0x120000 16 1da3\n") +
                (GetParam() == "gaudi2" ? "16.0" : "32.0") + " GT/s PCIe\n");
}

INSTANTIATE_TEST_SUITE_P(Linux, Trees, testing::Values("gaudi2", "gaudi3", "next"),
                         [](const auto& chip) { return chip.param; });

TEST(Linux, AnEmptyGidSlotHasATypeThatCannotBeRead) {
  const Outcome outcome =
      run("LC_ALL=C hblsim run -- cat /sys/class/infiniband/hbl_0/ports/9/gid_attrs/types/{3,4}");
  EXPECT_EQ(outcome.out, "RoCE v2\n");
  EXPECT_THAT(outcome.err, HasSubstr("types/4: Invalid argument"));
}

TEST(Linux, AWalkThroughTheRunsOwnFolderMeetsNoFakeFile) {
  const Scratch scratch;
  const Outcome outcome = run("TMPDIR=" + scratch / "" + R"( hblsim run -- sh -c '
    ls /sys/class/infiniband/hbl_0/ports/1 >/dev/null && find $TMPDIR -mindepth 3 -printf "%f\n"')");
  EXPECT_EQ(outcome.out + outcome.err, "sys\n");
}

// Ten writes of 64 KiB are 80 frames of 8 KiB.
TEST(Linux, AnOpenCounterIsCurrentWhenReadFromItsStart) {
  const Scratch scratch;
  const std::string script = scratch.write("watch.py", R"(
import os
fd = os.open('/sys/class/infiniband/hbl_0/ports/1/hw_counters/tx_Pkts1519toMaxOctets', os.O_RDONLY)
before = os.read(fd, 99)
os.system('hbl_perf write-bw --memory host --size 64KiB --iters 10 --ranks 1 >/dev/null')
print(int(before), int(os.pread(fd, 99, 0)))
)");
  EXPECT_EQ(run("hblsim run --topology loopback -- /usr/bin/python3 " + script).out, "0 80\n");
}

}  // namespace
}  // namespace hblsim::test
