// As much of Markdown as the tests of the manual need.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hblsim::test {

inline std::filesystem::path source_dir() { return HBLSIM_SOURCE_DIR; }

std::vector<std::string> lines_of(const std::string& text);

// What stands between each `open` and the next `close`.
std::vector<std::string> enclosed(const std::string& text, const std::string& open,
                                  const std::string& close);

struct Page {
  struct Block {
    std::string language;
    std::vector<std::string> lines;
  };

  explicit Page(const std::filesystem::path& path);

  std::vector<std::string> prose;  // the lines outside fenced blocks
  std::vector<Block> blocks;
};

}  // namespace hblsim::test
