#include "sim/config/param_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim {
namespace {

void check_range(const Param& param, std::string_view text, long double number) {
  // Compared as the bounds are stored, or a bound such as 0.1 would refuse itself.
  const auto rounded = static_cast<double>(number);
  if (rounded >= param.min && rounded <= param.max) return;
  const std::string_view unit = unit_name(unit_of_key(param.key));
  throw std::invalid_argument(fmt::format("'{}' is outside the range {} to {}{}{}", text, param.min,
                                          param.max, unit.empty() ? "" : " ", unit));
}

template <class T>
T parse(const Param& param, std::string_view text) {
  if constexpr (std::is_same_v<T, bool>) {
    return parse_bool(text);
  } else {
    const Unit unit = unit_of_key(param.key);
    const long double number = parse_quantity(text, unit);
    check_range(param, text, number);
    if constexpr (std::is_same_v<T, Time>) {
      return Time{std::llround(number * 1e3L)};
    } else if constexpr (std::is_same_v<T, double>) {
      return static_cast<double>(number);
    } else {
      const std::uint64_t whole = parse_whole(text, unit);
      if (param.power_of_two && !std::has_single_bit(whole)) {
        throw std::invalid_argument(fmt::format("'{}' is not a power of two", text));
      }
      return static_cast<T>(whole);
    }
  }
}

template <class T>
auto in_key_unit(const T& value) {
  if constexpr (std::is_same_v<T, Time>) {
    return to_ns(value);
  } else {
    return value;
  }
}

std::string_view without_unit(std::string_view key) {
  const std::size_t last = key.find_last_of("._");
  const bool has_unit = unit_of_key(key) != Unit::kCount && last < key.size() && key[last] == '_';
  return has_unit ? key.substr(0, last) : key;
}

}  // namespace

std::string_view basis_name(Basis basis) {
  if (basis == Basis::kPublished) return "published";
  return basis == Basis::kDerived ? "derived" : "assumed";
}

double Param::number() const {
  return std::visit([](const auto* held) { return static_cast<double>(in_key_unit(*held)); },
                    value);
}

std::string Param::text() const {
  return std::visit([](const auto* held) { return fmt::to_string(in_key_unit(*held)); }, value);
}

void ParamTable::declare(Param param) {
  if (std::ranges::find(params_, param.key, &Param::key) != params_.end()) {
    throw std::logic_error(fmt::format("parameter {} is declared twice", param.key));
  }
  params_.push_back(std::move(param));
}

const Param& ParamTable::find(std::string_view key) const {
  std::string wanted = lower_case(trim(key));
  std::ranges::replace(wanted, '-', '_');
  std::vector<std::string_view> keys;
  std::vector<const Param*> shortened;
  for (const Param& param : params_) {
    if (param.key == wanted) return param;
    if (without_unit(param.key) == wanted) shortened.push_back(&param);
    keys.insert(keys.end(), {param.key, without_unit(param.key)});
  }
  if (shortened.size() == 1) return *shortened.front();
  const std::string hint = did_you_mean(wanted, keys);
  throw std::invalid_argument(fmt::format("unknown parameter '{}'{}", key,
                                          hint.empty() ? "; `hblsim params` lists them" : hint));
}

void ParamTable::set(std::string_view key, std::string_view text) {
  const Param& param = find(key);
  blame(param.key,
        [&] { std::visit([&]<class T>(T* held) { *held = parse<T>(param, text); }, param.value); });
}

}  // namespace hblsim
