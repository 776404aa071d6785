// hblsim replay
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "cli/about.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/workload.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "testbench/record/replayer.h"

namespace hblsim::cli {
namespace {

// A recording that is older than these parameters was made by a model with these values.
Words implied_settings(const record::Header& header) {
  const auto names_checks = [](const std::string& setting) {
    return setting.starts_with("nic.legacy_checks=");
  };
  if (header.chip == kNext.name || std::ranges::any_of(header.settings, names_checks)) return {};
  if (header.chip == kGaudi2.name) return {"nic.legacy_checks=true"};
  return {"nic.legacy_checks=true", "rx.credit_cells=1", "rx.shared_cells=0"};
}

class Replay : public Workload {
 public:
  Replay(const RunOptions& given, const std::string& path) : given_(given), reader_(path) {
    const record::Header& header = reader_.header();
    blame(fmt::format("{}, from hblsim {}", path, header.release), [&] {
      return Settings({header.chip, {}, header.settings}).chip();
    });
  }

  // Those of the recorded run, then those given now.
  RunOptions options() const {
    const record::Header& header = reader_.header();
    RunOptions options = given_;
    options.model.chip = header.chip;
    options.model.sets.insert(options.model.sets.begin(), header.settings.begin(),
                              header.settings.end());
    const Words implied = implied_settings(header);
    options.model.sets.insert(options.model.sets.begin(), implied.begin(), implied.end());
    options.faults.insert(options.faults.begin(), header.faults.begin(), header.faults.end());
    if (!given_.seed_given) options.seed = header.seed;
    return options;
  }

  host::Launch plan(const Settings& /*settings*/) override {
    return {.timeout = time_limit(given_)};
  }
  std::optional<Topology> topology() const override { return reader_.header().topology; }
  double back_pressure() const override { return reader_.header().back_pressure; }

  host::Result drive(const Model& model, const host::Launch& launch) override {
    const record::Replayed replayed =
        record::Replayer(reader_, model.cluster, model.settings.chip(), model.probes)
            .run(launch.timeout);
    model.log.flush();
    return {.status = judge(replayed)};
  }

 private:
  // Why the timing may differ from the recorded run's; null if nothing explains that.
  const char* difference() const {
    if (given_.rtl.specs != reader_.header().rtl) return "--rtl is not as it was";
    if (!given_.model.sets.empty() || !given_.faults.empty() || given_.seed_given ||
        !given_.improvements.empty()) {
      return "the options change the model";
    }
    return reader_.header().release != kVersion ? "the recording is of another release" : nullptr;
  }

  int judge(const record::Replayed& replayed) const {
    if (!replayed.ended) {
      fmt::print(stderr, "hblsim: the time limit is reached\n");
      return host::kTimedOut;
    }
    if (replayed.hash == replayed.recorded_hash && replayed.same_writes) {
      if (!given_.quiet)
        fmt::print(stderr, "hblsim: the replay has the recorded trace_hash, {}\n", replayed.hash);
      return 0;
    }
    const char* const reason = difference();
    if (reason == nullptr) {
      fmt::print(
          stderr,
          "hblsim: the replay differs from the recording: its trace_hash is {}, against {}\n",
          replayed.hash, replayed.recorded_hash);
      return host::kSimulatorFailed;
    }
    if (given_.quiet && replayed.same_writes) return 0;
    fmt::print(stderr,
               "hblsim: the timing is not the recorded one, since {}; the host waited {} "
               "more\nhblsim: {}\n",
               reason, format_duration(replayed.delay),
               replayed.same_writes ? "the cards wrote the same data to the same host addresses"
                                    : "the cards' writes to the host differ too, if only in order; "
                                      "a program might have answered them otherwise");
    return 0;
  }

  const RunOptions& given_;
  record::Reader reader_;
};

}  // namespace

int execute(const ReplayOptions& options) {
  if (options.files.size() != 1)
    throw std::invalid_argument("replay takes one file, which `hblsim run --record FILE` wrote");
  Replay replay(options.run, options.files.front());
  RunOptions recorded = replay.options();
  recorded.recording = options.files.front();
  return run(recorded, replay);
}

}  // namespace hblsim::cli
