#include "cli/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <stdexcept>

#include "sim/config/chip_named.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

std::vector<Setting> read_files(const Words& paths) {
  std::vector<Setting> settings;
  for (const std::string& path : paths) {
    std::ranges::move(read_toml_file(path), std::back_inserter(settings));
  }
  return settings;
}

// A file that names its chip holds values for that chip alone.
const ChipFacts& chosen_chip(const ModelOptions& options, const std::vector<Setting>& from_files) {
  const ChipFacts* chip = options.chip ? &chip_named(*options.chip) : nullptr;
  for (const Setting& setting : from_files) {
    if (setting.key != "chip") continue;
    setting.with_value([&](const std::string& name) {
      if (chip != nullptr && chip != &chip_named(name)) {
        throw std::invalid_argument(
            fmt::format("this file is for {}, but the chip is {}", name, chip->name));
      }
      chip = &chip_named(name);
    });
  }
  return chip != nullptr ? *chip : kGaudi2;
}

}  // namespace

Settings::Settings(const ModelOptions& options) : Settings(options, read_files(options.configs)) {}

Settings::Settings(const ModelOptions& options, const std::vector<Setting>& from_files)
    : card(chosen_chip(options, from_files)) {
  card.fast_paths = card.lends_payload_to_host = host.fast_paths = options.fast_paths;
  card.moves_payload = options.moves_payload;
  card.declare(table);
  fabric.declare(table);
  kernel.declare(table);
  host.declare(table);

  // A key may be spelt with or without its unit, which the file's reader cannot know.
  std::map<std::pair<std::string, const Param*>, std::string> spellings;
  for (const Setting& setting : from_files) {
    if (setting.key == "chip") continue;
    setting.with_value([&](const std::string& value) {
      const Param& param = table.find(setting.key);
      const std::string file = setting.place.substr(0, setting.place.rfind(':'));
      if (spellings.try_emplace({file, &param}, setting.key).first->second != setting.key) {
        throw std::invalid_argument(param.key + " is set twice");
      }
      set(setting.key, value);
    });
  }
  for (const std::string& assignment : options.sets) {
    const std::vector<std::string_view> sides = split(assignment, '=');
    if (sides.size() != 2) {
      throw std::invalid_argument(fmt::format("--set takes KEY=VALUE, not '{}'", assignment));
    }
    blame("--set", [&] { set(sides[0], sides[1]); });
  }

  card.validate();
  fabric.validate();
  kernel.validate();
}

void Settings::set(std::string_view key, std::string_view value) {
  const Param& param = table.find(key);
  const std::string before = param.text();
  table.set(key, value);
  if (param.text() != before) given_.insert(param.key);
}

std::string_view Settings::basis(const Param& param) const {
  return given(param) ? "user" : basis_name(param.basis);
}

}  // namespace hblsim::cli
