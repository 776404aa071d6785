#include "analysis/json_input.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace hblsim {
namespace {

using Json = nlohmann::ordered_json;

// A copy recurses, an ordered object finds its keys by search, and each value takes memory.
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxKeys = 1000;
constexpr std::size_t kMaxValues = 2'000'000;

// A first pass, which builds nothing.
class LimitCheck : public Json::json_sax_t {
 public:
  explicit LimitCheck(std::string_view text) : text_(text) {}

  bool null() override { return value(); }
  bool boolean(bool /*value*/) override { return value(); }
  bool number_integer(number_integer_t /*value*/) override { return value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return value(); }
  bool string(string_t& /*value*/) override { return value(); }
  bool binary(binary_t& /*value*/) override { return value(); }

  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& /*name*/) override {
    return within(++keys_.back(), kMaxKeys, "an object has more keys than");
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    if (position > text_.size()) throw std::invalid_argument("its JSON ends too soon");
    throw std::invalid_argument(fmt::format(
        "line {} is not JSON", 1 + std::ranges::count(text_.substr(0, position - 1), '\n')));
  }

 private:
  static bool within(std::size_t count, std::size_t limit, const char* cause) {
    if (count > limit) throw std::invalid_argument(fmt::format("{} {}", cause, limit));
    return true;
  }
  bool value() { return within(++values_, kMaxValues, "it has more values than"); }
  bool enter() {
    keys_.push_back(0);
    return value() && within(keys_.size(), kMaxDepth, "it nests deeper than");
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view text_;
  std::vector<std::size_t> keys_;  // so far, in each object or array that is open
  std::size_t values_ = 0;
};

}  // namespace

Json parse_json(const std::string& text) {
  LimitCheck check(text);
  Json::sax_parse(text, &check);
  return Json::parse(text);
}

Json read_report_figures(const std::filesystem::path& path) {
  using Event = Json::parse_event_t;
  std::size_t keys = 0;
  bool in_reasons = false;
  const auto keep = [&](int depth, Event event, const Json& parsed) {
    if (depth == 1 && event == Event::key) {
      in_reasons = parsed == "irreproducible_because";
      return ++keys <= kMaxKeys;
    }
    const bool opens = event == Event::object_start || event == Event::array_start;
    return !opens || depth == 0 || (depth == 1 && in_reasons && event == Event::array_start);
  };
  Json report = Json::parse(std::ifstream(path), keep, false);
  return report.is_object() ? report : Json();
}

}  // namespace hblsim
