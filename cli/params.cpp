// hblsim params
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/messages.h"
#include "cli/settings.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

using Listed = std::vector<const Param*>;

bool matches(const Param& param, const std::string& word) {
  return param.key.find(lower_case(word)) != std::string::npos;
}

std::string unit_of(const Param& param) { return std::string(unit_name(unit_of_key(param.key))); }

std::string source_of(const Settings& settings, const Param& param) {
  return settings.given(param) ? "given by --config or --set" : param.source;
}

void print_text(const Settings& settings, const Listed& params) {
  std::size_t width = 0;
  for (const Param* param : params) width = std::max(width, param->key.size());
  constexpr std::string_view kRow = "{:{}}  {:>12}  {:6}  {:9}  {}\n";
  fmt::print(kRow, "KEY", width, "VALUE", "UNIT", "BASIS", "MEANING [SOURCE]");
  for (const Param* param : params) {
    fmt::print(kRow, param->key, width, param->text(), unit_of(*param), settings.basis(*param),
               fmt::format("{} [{}]", param->meaning, source_of(settings, *param)));
  }
}

void print_toml(const Settings& settings, const Listed& params) {
  fmt::print("version = 1\nchip = \"{}\"\n", settings.chip().name);
  for (const Param* param : params) {
    fmt::print("\n# {}\n# {}: {}\n{} = {}\n", param->meaning, settings.basis(*param),
               source_of(settings, *param), param->key, param->text());
  }
}

void print_csv(const Settings& settings, const Listed& params) {
  fmt::print("{}", csv_line({"key", "value", "unit", "min", "max", "basis", "source", "meaning"}));
  for (const Param* param : params) {
    fmt::print("{}",
               csv_line({param->key, param->text(), unit_of(*param), fmt::to_string(param->min),
                         fmt::to_string(param->max), std::string(settings.basis(*param)),
                         source_of(settings, *param), param->meaning}));
  }
}

}  // namespace

int execute(const ParamsOptions& options) {
  const Settings settings(options.model);
  Listed params;
  for (const Param& param : settings.table.params()) {
    const auto wanted = [&](const std::string& word) { return matches(param, word); };
    if (options.filters.empty() || std::ranges::any_of(options.filters, wanted)) {
      params.push_back(&param);
    }
  }
  if (params.empty()) {
    std::vector<std::string_view> names;
    for (const Param& param : settings.table.params()) {
      names.push_back(param.key);
      std::ranges::copy(split(param.key, '.'), std::back_inserter(names));
    }
    throw std::invalid_argument(fmt::format("no parameter's key contains '{}'{}",
                                            fmt::join(options.filters, "' or '"),
                                            did_you_mean(options.filters.front(), names)));
  }
  for (const std::string& word : options.filters) {
    if (std::ranges::any_of(params, [&](const Param* param) { return matches(*param, word); }))
      continue;
    note(fmt::format("no parameter's key contains '{}'", word));
  }
  constexpr std::array kPrinters{print_text, print_toml, print_csv};
  kPrinters[choose("format", options.format, {"text", "toml", "csv"})](settings, params);
  return 0;
}

}  // namespace hblsim::cli
