#pragma once

#include "tests/examples/simulation.h"
#include "tests/support/refusal.h"

namespace hblsim::test {

// A field of the report's entry for the flow or collective `name`.
inline double of_flow(const Simulation& run, const std::string& name, const std::string& field) {
  const std::size_t at = run.report.find(R"("name": ")" + name + '"');
  return at == std::string::npos ? NAN : number_after(run.report.substr(at), '"' + field + "\":");
}

// On Gaudi2's wire: a packet of 8,192 bytes has 98 more.
constexpr double wire_ns(double bytes, int ports) {
  return bytes * (8290.0 / 8192) * 8 / 100 / ports;
}

inline void expect_refusal(const std::string& arguments, const std::string& message) {
  const Outcome outcome = run("hblsim run --workload " + arguments);
  EXPECT_EQ(outcome.status, 125) << message;
  EXPECT_CONTAINS(outcome.err, message);
}

}  // namespace hblsim::test
