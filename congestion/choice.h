// A law as a user names it: none, dcqcn, swift or FILE.so, then ",KEY=VALUE" for each setting.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

#include "congestion/software_dcqcn.h"
#include "congestion/swift.h"

namespace hblsim::congestion {

// Its functions throw std::invalid_argument.
class Choice {
 public:
  // A library is not loaded yet, and so its settings are not checked either.
  explicit Choice(const std::string& text) {
    std::istringstream parts(text);
    std::getline(parts, name_, ',');
    if (!is_library()) name_ = lower(name_);
    if (!is_library() && !is_none() && name_ != "dcqcn" && name_ != "swift") {
      refuse("unknown law '", name_, "'; give none, dcqcn, swift, or a library such as my_law.so");
    }
    for (std::string part; std::getline(parts, part, ',');) add_setting(part);
    if (!is_library()) make({100, 4096});
  }

  bool is_none() const { return name_ == "none"; }

  // For a NIC that has its law in hardware.
  void require_hardware_law() const {
    if (is_none() || (name_ == "dcqcn" && settings_.empty())) return;
    refuse("next has its law in hardware: give dcqcn or none, and set the next.dcqcn_* parameters");
  }

  // Null for none.
  std::unique_ptr<Law> make(const Path& path) const {
    std::map<std::string, double> left = settings_;
    std::string keys;
    const Setting setting = [&](std::string_view key, double& value, double min, double max) {
      keys.append(keys.empty() ? "; it has " : ", ").append(key);
      const auto given = left.extract(lower(std::string(key)));
      if (!given) return;
      value = given.mapped();
      if (!(value >= min && value <= max))
        refuse(key, " takes ", min, " to ", max, ", not ", value);
    };
    std::unique_ptr<Law> law;
    if (name_ == "dcqcn") law = std::make_unique<SoftwareDcqcn>(path, setting);
    if (name_ == "swift") law = std::make_unique<Swift>(path, setting);
    if (is_library()) law.reset(load()(path, setting));
    if (!left.empty()) refuse(name_, " has no setting '", left.begin()->first, "'", keys);
    return law;
  }

 private:
  using Maker = Law* (*)(const Path&, const Setting&);

  template <class... Words>
  [[noreturn]] static void refuse(const Words&... words) {
    std::ostringstream text;
    (text << ... << words);
    throw std::invalid_argument(text.str());
  }
  static std::string lower(std::string text) {
    for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return text;
  }

  bool is_library() const { return name_.ends_with(".so"); }

  void add_setting(const std::string& text) {
    const std::size_t equals = text.find('=');
    const char* const end = text.data() + text.size();
    double value = 0;
    if (equals == std::string::npos ||
        std::from_chars(text.data() + equals + 1, end, value) != std::from_chars_result{end, {}}) {
      refuse("a law's setting is KEY=NUMBER, not '", text, "'");
    }
    if (!settings_.emplace(lower(text.substr(0, equals)), value).second) {
      refuse(text.substr(0, equals), " is set twice");
    }
  }

  // It stays loaded, for the laws that it has made.
  Maker load() const {
    const std::string path = (name_.find('/') == std::string::npos ? "./" : "") + name_;
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    if (library == nullptr) refuse(dlerror());
    void* const maker = dlsym(library, "hblsim_make_law_1");
    if (maker == nullptr) refuse(name_, " has no law: end its source with HBLSIM_CONGESTION_LAW");
    return reinterpret_cast<Maker>(maker);
  }

  std::string name_;
  std::map<std::string, double> settings_;
};

}  // namespace hblsim::congestion
