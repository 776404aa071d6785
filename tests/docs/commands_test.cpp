// Types the commands of the README and of each guide, in order, as a new user would.
//
// A command is a line of an `sh` block. It must exit with 0, unless it ends in "# exits with N". A
// `text` block shows lines of what the `sh` block before it printed; "..." stands for anything.
#include <fnmatch.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

#include "tests/docs/page.h"
#include "tests/support/command.h"

namespace hblsim::test {
namespace {

namespace fs = std::filesystem;

// `./dev` would start these tests again, and GTKWave needs a display.
bool is_left_out(const std::string& command) {
  return command.starts_with("./dev ") || command.starts_with("gtkwave ");
}

std::vector<std::string> commands_in(const Page::Block& block) {
  std::vector<std::string> commands;
  for (const std::string& line : block.lines) {
    if (!commands.empty() && commands.back().ends_with('\\')) {
      commands.back() += "\n" + line;
    } else if (!line.empty()) {
      commands.push_back(line);
    }
  }
  return commands;
}

int status_shown(const std::string& command) {
  const std::vector<std::string> shown = enclosed(command + "\n", "# exits with ", "\n");
  return shown.empty() ? 0 : std::stoi(shown[0]);
}

std::string single_spaced(const std::string& line) {
  std::istringstream words(line);
  std::string result;
  for (std::string word; words >> word;) result += (result.empty() ? "" : " ") + word;
  return result;
}

bool was_printed(const std::string& shown, const std::string& output) {
  std::string pattern;
  for (const char c : single_spaced(shown)) {
    if (c == '[' || c == '*' || c == '?') pattern += '\\';
    pattern += c;
    if (pattern.ends_with("...")) pattern.replace(pattern.size() - 3, 3, "*");
  }
  pattern = "*" + pattern + "*";
  return std::ranges::any_of(lines_of(output), [&](const std::string& line) {
    return fnmatch(pattern.c_str(), single_spaced(line).c_str(), 0) == 0;
  });
}

struct Counts {
  int run = 0;
  int left_out = 0;
  int output_lines = 0;
};

// It stops where a page turns to 64 cards, unless there is a command that checks their results.
void follow(const std::string& page, Counts expected, const std::string& check_of_study = "") {
  // It looks like the top of the source tree, but what the commands write stays in it.
  const Scratch top;
  fs::create_directory_symlink(build_dir(), top / "build");
  for (const char* folder : {"examples", "rtl_model"}) {
    fs::create_directory_symlink(source_dir() / folder, top / folder);
  }

  Counts counts;
  std::string output;
  for (const Page::Block& block : Page(source_dir() / page).blocks) {
    if (block.language == "text") {
      for (const std::string& line : block.lines) {
        EXPECT_TRUE(was_printed(line, output)) << line << "\nis not in\n" << output;
        ++counts.output_lines;
      }
    }
    if (block.language != "sh") continue;
    if (check_of_study.empty() && block.lines.at(0).find("--servers 8") != std::string::npos) break;
    output.clear();
    for (const std::string& command : commands_in(block)) {
      ++(is_left_out(command) ? counts.left_out : counts.run);
      if (is_left_out(command)) continue;
      const Outcome outcome = run("cd '" + top / "" + "' || exit\n" + command + "\n",
                                  check_of_study.empty() ? 240 : 900);
      ASSERT_EQ(outcome.status, status_shown(command)) << command << "\n"
                                                       << outcome.out << outcome.err;
      output += outcome.out + outcome.err;
    }
  }
  EXPECT_EQ(run("cd '" + top / "" + "'\n" + check_of_study).status, 0) << check_of_study;
  EXPECT_EQ(counts.run, expected.run);
  EXPECT_EQ(counts.left_out, expected.left_out);
  EXPECT_EQ(counts.output_lines, expected.output_lines);
}

TEST(Docs, the_readme_runs_as_shown) {
  follow("README.md", {.run = 6, .left_out = 1, .output_lines = 6});
}

TEST(Docs, the_pre_silicon_guide_runs_as_shown) {
  follow("docs/guides/pre-silicon.md", {.run = 11, .left_out = 1, .output_lines = 8});
}

TEST(Docs, the_provider_guide_runs_as_shown) {
  follow("docs/guides/provider-development.md", {.run = 7, .output_lines = 5});
}

TEST(Docs, the_ci_guide_runs_as_shown) {
  follow("docs/guides/ci.md", {.run = 8, .output_lines = 3});
}

TEST(Docs, the_performance_guide_runs_as_shown) {
  follow("docs/guides/performance-modelling.md", {.run = 7, .output_lines = 9});
}

TEST(LongDocs, the_performance_guides_study_draws_its_plot) {
  follow(
      "docs/guides/performance-modelling.md", {.run = 9, .output_lines = 11},
      "cmp fabric/step_time_ns.svg " + (source_dir() / "docs/images/studies/fabric.svg").string());
}

}  // namespace
}  // namespace hblsim::test
