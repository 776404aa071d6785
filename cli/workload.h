// What drives the cards in a run: programs, a traffic file, a graph of work or a recording.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/settings.h"
#include "driver_shim/kernel/faults.h"
#include "rtl_model/harness.h"
#include "sim/fabric/cluster.h"

namespace hblsim::cli {

// The model, still in elaboration, with its observers in place.
struct Model {
  const Settings& settings;
  Cluster& cluster;
  Log& log;
  Probes& probes;
  rtl::Harness& harness;
  std::uint64_t seed;
  kernel::CallRecord& calls;  // a workload with a kernel takes its faults, and fills in the rest
};

// What only a workload knows: fields of the report, and lines of the summary.
struct Figures {
  std::vector<std::pair<const char*, double>> fields;
  std::string summary;
  std::function<void(nlohmann::ordered_json& report)> add_details{};
};

class Workload {
 public:
  virtual ~Workload() = default;

  // Throws for whatever can be refused before any output is touched.
  virtual host::Launch plan(const Settings& settings) = 0;
  // Whether it draws random numbers of its own. Asked after plan().
  virtual bool uses_seed() const { return false; }
  // Whether its work arrives at set times, whatever became of earlier work.
  virtual bool paced() const { return false; }
  // The share of cycles in which the RTL's channels are held up. Asked after plan().
  virtual double back_pressure() const { return 0; }
  // If it brings its own.
  virtual std::optional<Topology> topology() const { return std::nullopt; }
  virtual host::Result drive(const Model& model, const host::Launch& launch) = 0;
  virtual Figures figures() const { return {}; }
};

// That of --topology, --servers and --fabric. Throws std::invalid_argument.
Topology chosen_topology(const RunOptions& options, const ChipFacts& chip);

// Builds the model that `options` describe, lets `workload` drive it, and writes the outputs.
// Returns the exit status.
int run(const RunOptions& options, Workload& workload);

}  // namespace hblsim::cli
