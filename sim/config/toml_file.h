// Versioned TOML files, read as flat lists of settings.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace hblsim {

struct Setting {
  std::string key;                  // dotted, in lower case
  std::vector<std::string> values;  // one, unless the file has an array
  std::vector<std::string> places;  // "FILE:LINE" of each value
  std::string place;                // of the key

  // These add the place to any std::invalid_argument that `use` throws.
  void with_value(const std::function<void(const std::string&)>& use) const;
  void with_each_value(const std::function<void(const std::string&)>& use) const;
};

// The settings in the file's order, less `version`, which must be 1 or absent. Throws
// std::invalid_argument with the file, line and cause.
std::vector<Setting> read_toml_file(const std::filesystem::path& path);

}  // namespace hblsim
