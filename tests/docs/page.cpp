#include "tests/docs/page.h"

#include <sstream>

#include "tests/support/command.h"

namespace hblsim::test {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> enclosed(const std::string& text, const std::string& open,
                                  const std::string& close) {
  std::vector<std::string> found;
  for (std::size_t at = text.find(open); at != std::string::npos;) {
    at += open.size();
    const std::size_t end = text.find(close, at);
    if (end == std::string::npos) break;
    found.push_back(text.substr(at, end - at));
    at = text.find(open, end + close.size());
  }
  return found;
}

Page::Page(const std::filesystem::path& path) {
  bool fenced = false;
  for (const std::string& line : lines_of(read_file(path))) {
    const std::size_t indent = line.find_first_not_of(' ');
    if (indent != std::string::npos && line.compare(indent, 3, "```") == 0) {
      fenced = !fenced;
      if (fenced) blocks.push_back({line.substr(indent + 3)});
    } else {
      (fenced ? blocks.back().lines : prose).push_back(line);
    }
  }
}

}  // namespace hblsim::test
