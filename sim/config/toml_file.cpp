#include "sim/config/toml_file.h"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

#include "sim/config/text.h"

namespace hblsim {
namespace {

// The parser limits the nesting of brackets, but not of dotted keys.
constexpr int kMaxDotsInLine = 256;

[[noreturn]] void refuse(std::string_view place, std::string_view cause) {
  throw std::invalid_argument(fmt::format("{}: {}", place, cause));
}

// TOML has these in lower case only.
std::string with_plain_booleans(std::string text) {
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view statement = line.substr(0, line.find('#'));
    const std::string_view value = trim(statement.substr(statement.find('=') + 1));
    const std::string word = lower_case(value);
    if (word == "true" || word == "false")
      word.copy(&text[value.data() - text.data()], word.size());
  }
  return text;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : name_(path), text_(with_plain_booleans(read_text_file(path))) {}

  std::vector<Setting> read() {
    flatten(parse(), "");
    std::vector<Setting> settings;
    settings.reserve(by_position_.size());
    for (auto& entry : by_position_) settings.push_back(std::move(entry.second));
    return settings;
  }

 private:
  std::string place(std::size_t line) const { return fmt::format("{}:{}", name_, line); }

  toml::table parse() const {
    const std::vector<std::string_view> lines = split(text_, '\n');
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (!lines[i].starts_with('#') && std::ranges::count(lines[i], '.') > kMaxDotsInLine) {
        refuse(place(i + 1), fmt::format("more than {} dots in a line", kMaxDotsInLine));
      }
    }
    try {
      return toml::parse(text_);
    } catch (const toml::parse_error& error) {
      const std::size_t line = std::clamp<std::size_t>(error.source().begin.line, 1, lines.size());
      const std::string_view cause = error.description();
      const bool of_value = cause.find("redefine") == std::string_view::npos &&
                            cause.find("exceeded") == std::string_view::npos;
      refuse(place(line),
             fmt::format(
                 "{}\n  {}{}", cause, lines[line - 1].substr(0, 120),
                 of_value ? "\n  (a word, or a number with a unit, needs quotes: \"2us\")" : ""));
    }
  }

  void add_value(Setting& setting, const toml::node& node) const {
    setting.places.push_back(place(node.source().begin.line));
    if (const auto* text = node.as_string()) {
      setting.values.push_back(text->get());
    } else if (const auto* whole = node.as_integer()) {
      setting.values.push_back(fmt::to_string(whole->get()));
    } else if (const auto* number = node.as_floating_point()) {
      setting.values.push_back(fmt::to_string(number->get()));
    } else if (const auto* truth = node.as_boolean()) {
      setting.values.push_back(fmt::to_string(truth->get()));
    } else {
      refuse(setting.places.back(), setting.key + " takes numbers, strings, true or false");
    }
  }

  void flatten(const toml::table& table, const std::string& prefix) {
    for (const auto& [name, node] : table) {
      const std::string key = prefix + lower_case(name.str());
      if (const auto* inner = node.as_table()) {
        flatten(*inner, key + ".");
        continue;
      }
      Setting setting{.key = key, .place = place(node.source().begin.line)};
      if (!keys_.insert(key).second) refuse(setting.place, key + " is set twice");
      if (const auto* array = node.as_array()) {
        for (const toml::node& item : *array) add_value(setting, item);
      } else {
        add_value(setting, node);
      }
      if (key != "version") {
        by_position_.emplace(node.source().begin, std::move(setting));
      } else if (setting.values != std::vector<std::string>{"1"}) {
        refuse(setting.place, fmt::format("this hblsim reads version 1, not version {}",
                                          fmt::join(setting.values, ", ")));
      }
    }
  }

  std::string name_;
  std::string text_;
  std::set<std::string> keys_;
  std::multimap<toml::source_position, Setting> by_position_;
};

}  // namespace

void Setting::with_value(const std::function<void(const std::string&)>& use) const {
  if (values.size() != 1) refuse(place, key + " takes one value, not a list");
  with_each_value(use);
}

void Setting::with_each_value(const std::function<void(const std::string&)>& use) const {
  for (std::size_t i = 0; i < values.size(); ++i) {
    blame(places[i], [&] { use(values[i]); });
  }
}

std::vector<Setting> read_toml_file(const std::filesystem::path& path) {
  return Reader(path).read();
}

}  // namespace hblsim
