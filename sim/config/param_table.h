// Named parameters. Each part of the simulator keeps its values in a plain struct and declares
// them here, so that files, flags and listings need know none of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sim/core/time.h"

namespace hblsim {

enum class Basis : std::uint8_t { kPublished, kDerived, kAssumed };
std::string_view basis_name(Basis basis);

struct Param {
  // A key ends in its unit: _ns for every Time, _bytes, _gbps, _mhz, _cycles, or a plain count.
  std::string key;
  std::variant<bool*, std::uint32_t*, std::uint64_t*, double*, Time*> value;
  double min;  // in the key's unit
  double max;
  Basis basis;
  std::string source;  // where the default comes from
  std::string meaning;
  bool power_of_two = false;

  // The value in the key's unit; a truth value is 0 or 1.
  double number() const;
  // The value in the key's unit, exactly, as set() and TOML would take it.
  std::string text() const;
};

class ParamTable {
 public:
  // The value's owner must outlive the table.
  void declare(Param param);

  // Parses `text`, which may carry a unit. Throws std::invalid_argument, naming the key, the
  // value and what would be accepted.
  void set(std::string_view key, std::string_view text);

  // A key may be in any letter case, and may leave off its unit. Throws std::invalid_argument,
  // suggesting the nearest.
  const Param& find(std::string_view key) const;

  const std::vector<Param>& params() const { return params_; }

 private:
  std::vector<Param> params_;
};

}  // namespace hblsim
