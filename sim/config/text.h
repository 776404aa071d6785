// Text as people write it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace hblsim {

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
// The trimmed pieces between separators; one more than there are separators.
std::vector<std::string_view> split(std::string_view text, char separator);
// The pieces between runs of blanks.
std::vector<std::string> split_words(std::string_view text);

// "; did you mean 'NAME'?" for the name nearest to `word`, or nothing if none is near.
std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& names);

// The index of `word` among `names`, in any letter case. Throws std::invalid_argument, which calls
// it an unknown `what` and lists the names.
std::size_t choose(std::string_view what, std::string_view word,
                   const std::vector<std::string_view>& names);

// Runs `action`, and puts `place` in front of any std::invalid_argument from it.
template <class Action>
auto blame(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::string(place) + ": " + error.what());
  }
}

inline constexpr std::size_t kMaxInputBytes = 4 << 20;

// A file's text as UTF-8, with "\n" line ends and no byte order mark or no-break space. Throws
// std::invalid_argument, naming the file, if it cannot be read or holds more than `max_bytes`.
std::string read_text_file(const std::filesystem::path& path,
                           std::size_t max_bytes = kMaxInputBytes);

}  // namespace hblsim
