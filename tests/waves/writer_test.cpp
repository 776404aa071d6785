// GTKWave's own programs read back what each writer was given.
#include <fmt/core.h>

#include <map>
#include <random>
#include <sstream>

#include "tests/cli/shell.h"
#include "waves/wave_writer.h"

namespace hblsim::test {
namespace {

// Each signal's changes of value, by its name. All start unknown.
class History {
 public:
  void add(const std::string& name, std::int64_t at, const std::string& bits) {
    std::string& value = values_.try_emplace(name, bits.size(), 'x').first->second;
    if (std::exchange(value, bits) != bits) changes[name] += fmt::format("{}@{} ", bits, at);
  }

  std::map<std::string, std::string> changes;

 private:
  std::map<std::string, std::string> values_;
};

// New signals keep coming, some with two names, and some stay still for long.
History write_random(rtl::WaveWriter& writer) {
  std::mt19937_64 random(1);
  History history;
  std::vector<std::size_t> widths;
  std::int64_t at = 0;
  for (int step = 0; step < 3000; ++step) {
    if (step % 10 == 0) {
      const auto width = static_cast<unsigned>(random() % 2 == 0 ? 1 : 2 + random() % 130);
      widths.push_back(width);
      const auto signal = static_cast<unsigned>(widths.size());
      writer.enter_scope("block");
      writer.declare(fmt::format("s{}", signal), width, signal);
      if (signal % 7 == 0) writer.declare(fmt::format("again{}", signal), width, signal);
      writer.leave_scope();
    }
    at += std::int64_t{1} << random() % 36;
    writer.advance_to(Time{at});
    for (unsigned signal = 1; signal <= widths.size(); ++signal) {
      if (random() % signal != 0) continue;
      const unsigned letters = random() % 8 == 0 ? 4 : 2;
      std::string bits(widths[signal - 1], '0');
      for (char& bit : bits) bit = "01xz"[random() % letters];
      writer.change(signal, bits);
      history.add(fmt::format("s{}", signal), at, bits);
      if (signal % 7 == 0) history.add(fmt::format("again{}", signal), at, bits);
    }
  }
  writer.close();
  return history;
}

History read_vcd(const std::string& text) {
  std::istringstream in(text);
  std::multimap<std::string, std::string> names;
  std::string word, code, name;
  while (in >> word && word != "$enddefinitions") {
    if (word == "$var" && in >> word >> word >> code >> name) names.emplace(code, name);
  }
  History history;
  std::int64_t at = 0;
  while (in >> word) {
    if (word[0] == '#') at = std::stoll(word.substr(1));
    if (word[0] == '#' || word[0] == '$') continue;
    code = word.substr(1);
    const std::string bits = word[0] == 'b' ? code : word.substr(0, 1);
    if (word[0] == 'b') in >> code;
    const auto found = names.equal_range(code);
    for (auto each = found.first; each != found.second; ++each) history.add(each->second, at, bits);
  }
  return history;
}

using WaveWriters = Shell;

TEST_F(WaveWriters, FstHoldsEveryChangeInOneBlockOrMany) {
  for (const std::size_t block_bytes : {1 << 24, 1 << 12, 1}) {
    const History written = write_random(*rtl::make_fst_writer(scratch / "w.fst", block_bytes));
    EXPECT_GT(written.changes.size(), 300);
    EXPECT_TRUE(read_vcd(ok("fst2vcd w.fst")).changes == written.changes) << block_bytes;
  }
}

TEST_F(WaveWriters, VcdHoldsEveryChange) {
  const History written = write_random(*rtl::make_vcd_writer(scratch / "w.vcd"));
  EXPECT_EQ(ok("ls"), "w.vcd\n");
  EXPECT_TRUE(read_vcd(ok("vcd2fst w.vcd w.fst >&2 && fst2vcd w.fst")).changes == written.changes);
}

}  // namespace
}  // namespace hblsim::test
