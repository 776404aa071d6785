// Text as people write it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace hblsim {

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
// The trimmed pieces between separators; one more than there are separators.
std::vector<std::string_view> split(std::string_view text, char separator);

// "; did you mean 'NAME'?" for the name nearest to `word`, or nothing if none is near.
std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& names);

// The index of `word` among `names`, in any letter case. Throws std::invalid_argument, which calls
// it an unknown `what` and lists the names.
std::size_t choose(std::string_view what, std::string_view word,
                   const std::vector<std::string_view>& names);

inline constexpr std::size_t kMaxInputBytes = 4 << 20;

// A file's text as UTF-8, with no byte order mark and with "\n" line ends. Throws
// std::invalid_argument, naming the file, if it cannot be read or holds more than `max_bytes`.
std::string read_text_file(const std::filesystem::path& path,
                           std::size_t max_bytes = kMaxInputBytes);

}  // namespace hblsim
