#include "cli/stress/results.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "cli/csv.h"
#include "rtl_model/exercise/points.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFirstLine = "hblsim-stress-part 1";

// Printable ASCII alone, so that it fits a line of a part and any XML reader.
std::string plain(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return text;
}

std::string xml(const std::string& text) {
  std::string escaped;
  for (const char letter : plain(text)) {
    const bool special = std::string_view("<>&\"").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

std::vector<fs::path> parts_in(const fs::path& folder) {
  std::vector<fs::path> parts;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("part-") && name.ends_with(".tsv")) parts.push_back(entry.path());
  }
  return parts;
}

void check_same_campaign(std::string_view first, std::string_view other) {
  if (other == first) return;
  const std::size_t at = first.find(Results::kFingerprints);
  const std::size_t prints = at + Results::kFingerprints.size();
  if (at != std::string_view::npos && other.starts_with(first.substr(0, prints))) {
    for (const std::string_view input : split(first.substr(prints), ',')) {
      if (other.find(input, prints) != std::string_view::npos) continue;
      throw std::invalid_argument(fmt::format("{} has changed between the parts; run them again",
                                              input.substr(0, input.rfind('='))));
    }
  }
  throw std::invalid_argument(
      fmt::format("it is of another campaign: '{}', not '{}'", other, first));
}

struct Tally {
  std::string_view chip;
  stress::PlanPoint point;
  std::uint64_t hits = 0;
  std::uint64_t cases = 0;
};

// A case that exercises a block names all that block's points, hit or not.
std::vector<stress::PlanPoint> plan_of(const Results& results, const ChipFacts& chip) {
  std::set<std::string_view> named;
  bool legacy_checks = false;
  for (const auto& each : results.cases) {
    if (each.second.chip != chip.name) continue;
    const bool marked = each.second.coverage.contains(stress::kDriverChecksPoint);
    for (const auto& point : each.second.coverage) {
      if (point.first.starts_with(rtl::kPointPrefix)) {
        named.insert(point.first);
      } else if (!marked) {
        legacy_checks = true;
      }
    }
  }
  std::vector<stress::PlanPoint> plan = stress::test_plan(chip.chip, legacy_checks);
  for (const std::string_view name : named)
    plan.push_back({std::string(name), rtl::meaning_of_point(name)});
  return plan;
}

std::vector<Tally> tally(const Results& results) {
  std::vector<Tally> rows;
  for (const ChipFacts* chip : {&kGaudi2, &kGaudi3, &kNext}) {
    const auto ran = [chip](const auto& each) { return each.second.chip == chip->name; };
    if (std::ranges::none_of(results.cases, ran)) continue;
    for (const stress::PlanPoint& point : plan_of(results, *chip)) {
      Tally& row = rows.emplace_back(Tally{chip->name, point});
      for (const auto& each : results.cases) {
        const auto found = each.second.coverage.find(point.name);
        if (!ran(each) || found == each.second.coverage.end() || found->second == 0) continue;
        row.hits += found->second;
        ++row.cases;
      }
    }
  }
  return rows;
}

}  // namespace

CaseResult CaseResult::parse(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() != 6 || fields[5] != ".") throw std::invalid_argument("a line is damaged");
  CaseResult result{std::string(fields[0]), std::string(fields[1]), std::string(fields[2]),
                    std::string(fields[3])};
  for (const std::string_view point : split(fields[4], ' ')) {
    const std::vector<std::string_view> sides = split(point, '=');
    if (!point.empty()) result.coverage[std::string(sides.front())] = parse_whole(sides.back());
  }
  return result;
}

std::string CaseResult::line() const {
  std::string points;
  for (const auto& [point, hits] : coverage) points += fmt::format("{}={} ", point, hits);
  return fmt::format("{}\t{}\t{}\t{}\t{}\t.", plain(name), chip, check, plain(message), points);
}

void Results::write_part(const fs::path& folder, std::size_t index, std::size_t count) const {
  std::string text = fmt::format("{}\n{}\n{}\n", kFirstLine, plain(campaign), total);
  for (const auto& [number, result] : cases) text += fmt::format("{}\t{}\n", number, result.line());
  replace_file(folder / fmt::format("part-{}-of-{}.tsv", index, count), text);
}

void Results::remove_parts(const fs::path& folder) {
  for (const fs::path& part : parts_in(folder)) fs::remove(part);
}

void Results::merge(const fs::path& folder) {
  const std::vector<fs::path> parts = parts_in(folder);
  if (parts.empty())
    throw std::invalid_argument(
        fmt::format("{} holds no part of a stress campaign", folder.string()));
  for (const fs::path& part : parts) {
    const std::string text = read_text_file(part, std::size_t{1} << 32);
    blame(part.string(), [&] {
      const std::vector<std::string_view> lines = split(text, '\n');
      if (lines.size() < 4 || lines[0] != kFirstLine) {
        throw std::invalid_argument(fmt::format("it does not start with '{}'", kFirstLine));
      }
      if (!campaign.empty()) check_same_campaign(campaign, lines[1]);
      campaign = lines[1];
      total = parse_whole(lines[2]);
      for (std::size_t i = 3; i < lines.size(); ++i) {
        if (lines[i].empty()) continue;
        const std::size_t tab = lines[i].find('\t');
        cases[parse_index("case", lines[i].substr(0, tab), total)] =
            CaseResult::parse(lines[i].substr(tab + 1));
      }
    });
  }
}

std::size_t Results::failures() const {
  return std::ranges::count_if(cases, [](const auto& each) { return !each.second.passed(); });
}

std::size_t Results::planned_points() const { return tally(*this).size(); }

std::vector<std::string> Results::missed_points() const {
  std::vector<std::string> missed;
  for (const Tally& row : tally(*this)) {
    if (row.hits == 0) missed.push_back(fmt::format("{} {}", row.chip, row.point.name));
  }
  return missed;
}

void Results::write_reports(const fs::path& folder) const {
  std::string junit = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"hblsim stress\" tests=\"{}\" failures=\"{}\" errors=\"0\" "
      "skipped=\"0\">\n"
      "    <properties><property name=\"campaign\" value=\"{}\"/></properties>\n",
      cases.size(), failures(), xml(campaign));
  for (const auto& each : cases) {
    const CaseResult& result = each.second;
    junit += fmt::format(R"(    <testcase classname="stress.{}" name="{}")", xml(result.chip),
                         xml(result.name));
    junit += result.passed() ? "/>\n"
                             : fmt::format("><failure type=\"{}\" message=\"{}\"/></testcase>\n",
                                           xml(result.check), xml(result.message));
  }
  replace_file(folder / "junit.xml", junit + "  </testsuite>\n</testsuites>\n");

  std::string csv = csv_line({"chip", "point", "hits", "cases", "meaning"});
  for (const Tally& row : tally(*this)) {
    csv += csv_line({std::string(row.chip), row.point.name, std::to_string(row.hits),
                     std::to_string(row.cases), row.point.meaning});
  }
  replace_file(folder / "coverage.csv", csv);
}

}  // namespace hblsim::cli
