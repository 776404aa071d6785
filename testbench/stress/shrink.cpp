#include "testbench/stress/shrink.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "sim/config/text.h"
#include "testbench/traffic/statement.h"

namespace hblsim::stress {
namespace {

using Line = std::vector<std::string>;
using Lines = std::vector<Line>;

class Shrinker {
 public:
  Shrinker(const std::string& text, const std::function<bool(const std::string&)>& still_fails)
      : still_fails_(still_fails) {
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> words = words_of(line);
      if (!words.empty()) lines_.emplace_back(words.begin(), words.end());
    }
  }

  std::string run() {
    for (Lines before; before != lines_;) {
      before = lines_;
      drop_lines();
      for (std::size_t line = lines_.size(); line-- > 1;) simplify(line);
      drop_keys();
    }
    return print(lines_);
  }

 private:
  static std::string print(const Lines& lines) {
    std::string text;
    for (const Line& line : lines) text += fmt::format("{}\n", fmt::join(line, " "));
    return text;
  }

  bool adopt(const Lines& candidate) {
    if (candidate == lines_ || !still_fails_(print(candidate))) return false;
    lines_ = candidate;
    return true;
  }

  // From the end, since a line needs only those above it. The chip's line stays.
  void drop_lines() {
    for (std::size_t run = lines_.size() / 2; run > 0; run /= 2) {
      for (std::size_t end = lines_.size(); end > 1; end -= std::min(run, end - 1)) {
        Lines candidate;
        for (std::size_t i = 0; i < lines_.size(); ++i) {
          const bool dropped = i != 0 && i < end && i + run >= end && lines_[i][0] != "chip";
          if (!dropped) candidate.push_back(lines_[i]);
        }
        adopt(candidate);
      }
    }
  }

  void simplify(std::size_t line) {
    for (std::size_t word = lines_[line].size(); word-- > 1;) {
      Lines candidate = lines_;
      candidate[line].erase(candidate[line].begin() + static_cast<std::ptrdiff_t>(word));
      // A size that is left out is no smaller.
      if (lines_[line][word].starts_with("size=") || !adopt(candidate)) lower(line, word);
    }
  }

  // Finds a low value that still fails, by bisection.
  void lower(std::size_t line, std::size_t word) {
    const std::string text = lines_[line][word];
    const bool offset = text.find('+') != std::string::npos;
    if (!offset && !text.starts_with("size=") && !text.starts_with("count=")) return;
    const std::size_t start = text.find(offset ? '+' : '=') + 1;
    std::uint64_t high = 0;
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data() + start, end, high).ptr != end) return;

    const auto try_value = [&](std::uint64_t value) {
      Lines candidate = lines_;
      candidate[line][word] =
          value == 0 ? text.substr(0, start - 1) : text.substr(0, start) + std::to_string(value);
      return adopt(candidate);
    };
    if (offset) return static_cast<void>(try_value(0));
    if (lines_[line][0] == "buffer" || try_value(1)) return;
    // Multiples of four first, since reductions take whole elements.
    for (const std::uint64_t unit : {4, 1}) {
      for (std::uint64_t low = unit == 4 ? 0 : high - std::min<std::uint64_t>(high, 4);
           high - low > unit;) {
        const std::uint64_t middle = std::max((low + high) / 2 / unit * unit, low + unit);
        (try_value(middle) ? high : low) = middle;
      }
    }
  }

  // Some words only go together, as a buffer's ASID and its QP's do.
  void drop_keys() {
    for (const std::string_view key : {"asid=", "port=", "cq="}) {
      Lines candidate = lines_;
      for (Line& line : candidate) {
        std::erase_if(line,
                      [&](const std::string& word) { return word.find(key) != std::string::npos; });
      }
      adopt(candidate);
    }
  }

  const std::function<bool(const std::string&)>& still_fails_;
  Lines lines_;
};

}  // namespace

std::string shrink(const std::string& text,
                   const std::function<bool(const std::string&)>& still_fails) {
  return Shrinker(text, still_fails).run();
}

}  // namespace hblsim::stress
