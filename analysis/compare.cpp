#include "analysis/compare.h"

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <stdexcept>
#include <vector>

#include "analysis/json_input.h"
#include "sim/config/text.h"

namespace hblsim {
namespace {

using Json = nlohmann::ordered_json;

struct Section {
  // A new row comes last, and is null.
  Json& operator[](const std::string& name) {
    const auto [row, added] = values.try_emplace(name);
    if (added) names.push_back(name);
    return row->second;
  }

  const char* title;
  std::vector<std::string> names{};
  std::map<std::string, Json> values{};
};

Json read_report(const std::string& path) {
  const std::string text = read_text_file(path, kMaxReportBytes);
  const std::string refusal = path + " is not a file from hblsim run --report";
  Json report = blame(refusal, [&] { return parse_json(text); });
  if (report.contains("traceEvents")) throw std::invalid_argument(refusal + ": it is a timeline");
  if (!report.contains("schema") || !report.contains("trace_hash")) {
    throw std::invalid_argument(refusal);
  }
  if (report["schema"] != 1) {
    throw std::invalid_argument(fmt::format("{} has schema {}, and this hblsim reads schema 1",
                                            path, report["schema"].dump()));
  }
  return report;
}

std::vector<Section> read_sections(const std::string& path) {
  Json report = read_report(path);
  Section inputs{"Inputs"};
  Section results{"Results"};
  Section budget{"Mean ns per WQE"};
  Section loads{"Utilisation of the busiest"};

  Section* part = &inputs;
  for (const auto& field : report.items()) {
    if (field.key() == "exit_status") part = &results;
    const bool differs_anyway = field.key() == "wall_time_s" || field.key() == "caveat";
    if (field.value().is_primitive() && !differs_anyway) (*part)[field.key()] = field.value();
  }

  const auto for_each = [&](const char* pointer, const auto& take) {
    try {
      for (const auto& item : report[Json::json_pointer(pointer)].items()) {
        take(item.key(), item.value());
      }
    } catch (const Json::exception&) {
      throw std::invalid_argument(
          fmt::format("{} is damaged: {} is not as hblsim writes it", path, pointer + 1));
    }
  };
  std::size_t programs = 0;
  for_each("/programs", [&](const std::string& /*index*/, Json& program) {
    inputs[fmt::format("program {}", ++programs)] =
        fmt::format("{} x {}", program["copies"].dump(),
                    fmt::join(program["argv"].get<std::vector<std::string>>(), " "));
  });
  std::size_t faults = 0;
  for_each("/faults", [&](const std::string& /*index*/, Json& fault) {
    inputs[fmt::format("fault {}", ++faults)] = fault["spec"];
  });
  for_each("/parameters", [&](const std::string& key, Json& each) { inputs[key] = each["value"]; });
  for_each("/latency_budget/stages", [&](const std::string& name, Json& stage) {
    budget[name + " service"] = stage["service_ns"];
    budget[name + " waiting"] = stage["waiting_ns"];
  });
  for_each("/utilisation/resources", [&](const std::string& /*index*/, Json& load) {
    Json& busiest = loads[load["resource"].get<std::string>()];
    if (busiest.is_null()) busiest = load["utilisation"];
  });
  return {inputs, results, budget, loads};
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

std::string differences(Section& before, Section& after) {
  for (const std::string& name : after.names) before[name];
  std::string text;
  for (const std::string& name : before.names) {
    const Json& a = before[name];
    const Json& b = after[name];
    if (a != b) text += row("  " + name, shown(a), shown(b), change(a, b));
  }
  return text;
}

}  // namespace

std::string compare_reports(const std::string& path_a, const std::string& path_b) {
  std::vector<Section> before = read_sections(path_a);
  std::vector<Section> after = read_sections(path_b);
  std::string text;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const std::string rows = differences(before[i], after[i]);
    if (!rows.empty()) text += '\n' + row(before[i].title, "A", "B", "change") + rows;
  }
  return fmt::format("A: {}\nB: {}\n{}", path_a, path_b,
                     text.empty() ? "The reports agree.\n" : text);
}

}  // namespace hblsim
