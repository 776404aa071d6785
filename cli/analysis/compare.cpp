// hblsim compare: what differs between two reports.
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/json_input.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMaxReportBytes = 64 << 20;

struct Section {
  const char* title;
  Json values = Json::object();  // by the row's name
};

Json read_report(const std::string& path) {
  Json report = parse_json(read_text_file(path, kMaxReportBytes), path);
  if (!report.contains("schema") || !report.contains("trace_hash")) {
    throw std::invalid_argument(fmt::format("{} is not a file from hblsim run --report", path));
  }
  if (report["schema"] != 1) {
    throw std::invalid_argument(fmt::format("{} has schema {}, and this hblsim reads schema 1",
                                            path, report["schema"].dump()));
  }
  return report;
}

std::vector<Section> sections_of(Json report) {
  Section inputs{"Inputs"};
  Section results{"Results"};
  Section budget{"Mean ns per WQE"};
  Section loads{"Utilisation of the busiest"};

  Section* part = &inputs;
  for (const auto& field : report.items()) {
    if (field.key() == "exit_status") part = &results;
    const bool differs_anyway = field.key() == "wall_time_s" || field.key() == "caveat";
    if (field.value().is_primitive() && !differs_anyway) part->values[field.key()] = field.value();
  }
  const auto add_list = [&](const char* name, const char* key, const auto& describe) {
    std::size_t number = 0;
    for (Json& each : report[key])
      inputs.values[fmt::format("{} {}", name, ++number)] = describe(each);
  };
  add_list("program", "programs", [](Json& program) {
    return fmt::format("{} x {}", program["copies"].dump(),
                       fmt::join(program["argv"].get<Words>(), " "));
  });
  add_list("fault", "faults", [](Json& fault) { return fault["spec"]; });
  for (const auto& parameter : report["parameters"].items()) {
    inputs.values[parameter.key()] = parameter.value()["value"];
  }
  for (const auto& stage : report["latency_budget"]["stages"].items()) {
    budget.values[stage.key() + " service"] = stage.value()["service_ns"];
    budget.values[stage.key() + " waiting"] = stage.value()["waiting_ns"];
  }
  for (Json& load : report["utilisation"]["resources"]) {
    Json& busiest = loads.values[load["resource"].get<std::string>()];
    if (busiest.is_null()) busiest = load["utilisation"];
  }
  return {inputs, results, budget, loads};
}

std::vector<Section> read_sections(const std::string& path) {
  try {
    return sections_of(read_report(path));
  } catch (const Json::exception& error) {
    throw std::invalid_argument(fmt::format("{} is damaged: {}", path, error.what()));
  }
}

std::string shown(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return value;
  if (!value.is_number_float()) return value.dump();
  const double number = value;
  return fmt::format("{:.{}f}", number, std::abs(number) < 10 ? 4 : 2);
}

std::string change(const Json& before, const Json& after) {
  if (!before.is_number() || !after.is_number() || before == 0) return "";
  return fmt::format("{:+.1f}%", 100 * (after.get<double>() / before.get<double>() - 1));
}

std::string row(std::string_view name, std::string_view before, std::string_view after,
                std::string_view last) {
  constexpr std::size_t kWidth = 18;
  if (std::max(before.size(), after.size()) > kWidth) {
    return fmt::format("{}\n      A: {}\n      B: {}\n", name, before, after);
  }
  std::string line = fmt::format("{:<34} {:>{}} {:>{}}", name, before, kWidth, after, kWidth);
  return line + (last.empty() ? "\n" : fmt::format(" {:>9}\n", last));
}

std::string differences(Json before, Json after) {
  for (const auto& field : after.items()) {
    if (!before.contains(field.key())) before[field.key()] = nullptr;
  }
  std::string text;
  for (const auto& field : before.items()) {
    const Json& other = after[field.key()];
    if (field.value() == other) continue;
    text +=
        row("  " + field.key(), shown(field.value()), shown(other), change(field.value(), other));
  }
  return text;
}

}  // namespace

int execute(const CompareOptions& options) {
  if (options.reports.size() != 2) {
    throw std::invalid_argument("compare takes two reports: hblsim compare A.json B.json");
  }
  const std::vector<Section> before = read_sections(options.reports[0]);
  const std::vector<Section> after = read_sections(options.reports[1]);
  std::string text;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const std::string rows = differences(before[i].values, after[i].values);
    if (!rows.empty()) text += '\n' + row(before[i].title, "A", "B", "change") + rows;
  }
  fmt::print("A: {}\nB: {}\n{}", options.reports[0], options.reports[1],
             text.empty() ? "The reports agree.\n" : text);
  return 0;
}

}  // namespace hblsim::cli
