// Every relative link of the manual leads to a file, and to a heading if it names one. Every
// source file that it names exists.
#include <gtest/gtest.h>

#include <cctype>
#include <set>

#include "tests/docs/page.h"

namespace hblsim::test {
namespace {

namespace fs = std::filesystem;

// By GitHub's rule: lower case, hyphens for spaces, no other punctuation, and repeats numbered.
std::set<std::string> anchors_of(const fs::path& path) {
  std::set<std::string> anchors;
  for (const std::string& line : Page(path).prose) {
    if (!line.starts_with('#')) continue;
    std::string anchor;
    for (const char c : line.substr(line.find(' ') + 1)) {
      if (c == ' ') anchor += '-';
      if (std::isalnum(c) != 0 || c == '-' || c == '_')
        anchor += static_cast<char>(std::tolower(c));
    }
    std::string unique = anchor;
    for (int n = 1; !anchors.insert(unique).second; ++n) unique = anchor + "-" + std::to_string(n);
  }
  return anchors;
}

struct Link {
  fs::path file;
  std::string anchor;
};

std::vector<Link> links_of(const fs::path& path) {
  std::vector<Link> links;
  for (const std::string& line : Page(path).prose) {
    for (const std::string& target : enclosed(line, "](", ")")) {
      if (target.find("://") != std::string::npos) continue;
      const std::size_t hash = target.find('#');
      const std::string file = target.substr(0, hash);
      links.push_back({file.empty() ? path : (path.parent_path() / file).lexically_normal(),
                       hash == std::string::npos ? "" : target.substr(hash + 1)});
    }
  }
  return links;
}

std::vector<fs::path> pages_under_docs() {
  std::vector<fs::path> pages;
  for (const auto& entry : fs::recursive_directory_iterator(source_dir() / "docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  return pages;
}

// It starts in a folder at the top of the source tree, and is no command or pattern.
bool is_source_path(const std::string& name) {
  const std::size_t slash = name.find('/');
  return slash != std::string::npos && name.find_first_of(" *") == std::string::npos &&
         std::islower(name[0]) != 0 && !name.starts_with("build") &&
         fs::is_directory(source_dir() / name.substr(0, slash));
}

TEST(Docs, every_link_leads_somewhere) {
  std::vector<fs::path> pages = pages_under_docs();
  pages.insert(pages.end(), {source_dir() / "README.md", source_dir() / "waves/README.md"});
  int files = 0, headings = 0;
  for (const fs::path& page : pages) {
    for (const Link& link : links_of(page)) {
      ++files;
      EXPECT_TRUE(fs::exists(link.file)) << page << " links to " << link.file;
      if (link.anchor.empty()) continue;
      ++headings;
      EXPECT_TRUE(anchors_of(link.file).contains(link.anchor))
          << page << " links to #" << link.anchor << " of " << link.file;
    }
  }
  EXPECT_GE(files, 150);
  EXPECT_GE(headings, 50);
}

TEST(Docs, every_source_path_exists) {
  int paths = 0;
  for (const fs::path& page : pages_under_docs()) {
    for (const std::string& line : Page(page).prose) {
      for (const std::string& name : enclosed(line, "`", "`")) {
        if (!is_source_path(name)) continue;
        ++paths;
        EXPECT_TRUE(fs::exists(source_dir() / name)) << page << " names " << name;
      }
    }
  }
  EXPECT_GE(paths, 120);
}

TEST(Docs, the_readme_lists_every_page) {
  std::set<fs::path> listed;
  for (const Link& link : links_of(source_dir() / "README.md")) listed.insert(link.file);
  const std::vector<fs::path> pages = pages_under_docs();
  for (const fs::path& page : pages) EXPECT_TRUE(listed.contains(page)) << page;
  EXPECT_GE(pages.size(), 25);
}

}  // namespace
}  // namespace hblsim::test
