#include "sim/config/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "sim/config/plain_text.h"

namespace hblsim {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const std::size_t end = text.find(separator);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  while (!(text = trim(text)).empty()) {
    text.remove_prefix(words.emplace_back(text.substr(0, text.find_first_of(" \t"))).size());
  }
  return words;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& names) {
  constexpr std::size_t kLongestName = 100;
  const std::string wanted = lower_case(word.substr(0, kLongestName));
  std::string_view best;
  std::size_t best_distance = std::max<std::size_t>(2, wanted.size() / 3) + 1;
  for (const std::string_view name : names) {
    std::size_t distance = edit_distance(wanted, lower_case(name));
    if (wanted.size() > 3 && name.find(wanted) != std::string_view::npos) {
      distance = std::min<std::size_t>(distance, 2);
    }
    // Swapped letters are one slip.
    if (distance == 2 && std::ranges::is_permutation(wanted, name)) distance = 1;
    if (distance < best_distance && distance < wanted.size()) {
      best = name;
      best_distance = distance;
    }
  }
  return best.empty() ? "" : fmt::format("; did you mean '{}'?", best);
}

std::size_t choose(std::string_view what, std::string_view word,
                   const std::vector<std::string_view>& names) {
  const auto found = std::ranges::find(names, lower_case(trim(word)));
  if (found != names.end()) return found - names.begin();
  throw std::invalid_argument(fmt::format("unknown {} '{}' (known: {}){}", what, word,
                                          fmt::join(names, ", "), did_you_mean(word, names)));
}

std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes) {
  const auto refusal = [&](std::string_view cause) {
    return std::invalid_argument(fmt::format("cannot read {}: {}", path.string(), cause));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) throw refusal(std::strerror(errno));

  std::string text;
  std::array<char, 16384> block;
  while (const std::size_t bytes = std::fread(block.data(), 1, block.size(), file.get())) {
    text.append(block.data(), bytes);
    if (text.size() > max_bytes) {
      throw refusal(fmt::format("it is larger than the limit of {} MiB", max_bytes >> 20));
    }
  }
  if (std::ferror(file.get()) != 0) throw refusal(std::strerror(errno));
  if (text.find('\0') != std::string::npos) {
    throw refusal("it is binary or UTF-16; save it as UTF-8 text");
  }
  return plain_text(std::move(text));
}

std::string plain_text(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::string plain;
  plain.reserve(text.size());
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    if (text.compare(i, 2, "\xC2\xA0") == 0) text[++i] = ' ';  // as pasted from a web page
    plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

}  // namespace hblsim
