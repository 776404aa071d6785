#pragma once

#include <set>
#include <string>

#include "cli/options.h"
#include "driver_shim/host/host.h"
#include "driver_shim/kernel/params.h"
#include "sim/config/card_params.h"
#include "sim/config/toml_file.h"
#include "sim/fabric/params.h"

namespace hblsim::cli {

// The parameters of every layer: the chip's defaults, then the --config files, then --set.
class Settings {
 public:
  // Throws std::invalid_argument.
  explicit Settings(const ModelOptions& options);
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

  const ChipFacts& chip() const { return *card.chip; }
  // Whether the user changed the value.
  bool given(const Param& param) const { return given_.contains(param.key); }
  // "published", "derived" or "assumed"; "user" for a value that the user changed.
  std::string_view basis(const Param& param) const;

  CardParams card;
  FabricParams fabric;
  kernel::Params kernel;
  host::Params host;
  ParamTable table;

 private:
  Settings(const ModelOptions& options, const std::vector<Setting>& from_files);
  void set(std::string_view key, std::string_view value);

  std::set<std::string> given_;
};

}  // namespace hblsim::cli
