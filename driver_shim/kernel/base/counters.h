// A port's counters, under the names and in the order that the driver gives them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/registers.h"

namespace hblsim::kernel {

struct Counter {
  std::string name;
  std::uint64_t value;
};

// What the model has no part for, such as FEC, counts zero.
std::vector<Counter> name_counters(const formats::regs::PortCounters& counters);

}  // namespace hblsim::kernel
