// Includes run the way that docs/internals/architecture.md says. The build enforces that between
// targets, and this test inside them.
#include <fnmatch.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/docs/page.h"
#include "tests/support/command.h"

namespace hblsim::test {
namespace {

namespace fs = std::filesystem;

struct Layer {
  std::string name;  // a folder, or a pattern of files
  int row;
};

std::vector<Layer> layers_of(const std::string& top) {
  const std::vector<std::string> prose =
      Page(source_dir() / "docs/internals/architecture.md").prose;
  std::vector<Layer> layers;
  auto line = std::ranges::find(prose, "| In `" + top + "` | Holds |");
  if (line != prose.end()) ++line;
  for (int row = 0; line != prose.end() && line->starts_with('|'); ++line, ++row) {
    for (const std::string& name : enclosed(line->substr(0, line->find('|', 1)), "`", "`")) {
      layers.push_back({name, row});
    }
  }
  return layers;
}

// Returns how many includes it checked.
int check_includes(const std::string& top) {
  const std::vector<Layer> layers = layers_of(top);
  const auto layer_of = [&](const std::string& file) {
    return std::ranges::find_if(layers, [&](const Layer& layer) {
      return file.starts_with(layer.name) || fnmatch(layer.name.c_str(), file.c_str(), 0) == 0;
    });
  };
  int checked = 0;
  for (const auto& entry : fs::recursive_directory_iterator(source_dir() / top)) {
    if (entry.path().extension() != ".h" && entry.path().extension() != ".cpp") continue;
    const std::string file = entry.path().lexically_relative(source_dir() / top);
    const auto from = layer_of(file);
    EXPECT_TRUE(from != layers.end()) << top << file << " is in no row of the table";
    if (from == layers.end()) continue;
    for (const std::string& header : enclosed(read_file(entry.path()), "#include \"" + top, "\"")) {
      const auto to = layer_of(header);
      // Folders of one row know nothing of each other; files may.
      EXPECT_TRUE(to != layers.end() && (to == from || to->row < from->row ||
                                         (to->row == from->row && !to->name.ends_with('/'))))
          << top << file << " includes " << header;
      ++checked;
    }
  }
  return checked;
}

TEST(Docs, includes_run_one_way_in_the_model) { EXPECT_GE(check_includes("sim/"), 280); }

TEST(Docs, includes_run_one_way_in_the_testbench) { EXPECT_GE(check_includes("testbench/"), 50); }

TEST(Docs, includes_run_one_way_in_the_provider) { EXPECT_GE(check_includes("provider/"), 100); }

TEST(Docs, includes_run_one_way_in_the_kernel) {
  EXPECT_GE(check_includes("driver_shim/kernel/"), 140);
}

}  // namespace
}  // namespace hblsim::test
