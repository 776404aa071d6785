// hblsim run: the one place that puts the model, the fake kernel and the host together.
#include <fmt/core.h>

#include <chrono>
#include <stdexcept>

#include "cli/analysis/html.h"
#include "cli/commands.h"
#include "cli/debug_aids.h"
#include "cli/files.h"
#include "cli/launch.h"
#include "cli/report.h"
#include "cli/rtl.h"
#include "cli/stress/traffic_run.h"
#include "cli/temp_dir.h"
#include "cli/workload.h"
#include "driver_shim/host/command.h"
#include "driver_shim/kernel/kernel.h"
#include "sim/card.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

struct Faults {
  std::vector<Fault> of_model;
  std::vector<kernel::CallFault> of_calls;
};

Faults parse_faults(const Words& specs) {
  Faults faults;
  for (const std::string& spec : specs) {
    if (kernel::CallFault::recognises(spec)) {
      faults.of_calls.push_back(kernel::CallFault::parse(spec));
      continue;
    }
    try {
      faults.of_model.push_back(Fault::parse(spec));
    } catch (const std::invalid_argument& error) {
      const std::string kind = spec.substr(0, spec.find_first_of(",=."));
      throw std::invalid_argument(error.what() + did_you_mean(kind, {"ioctl", "mmap", "verb"}));
    }
  }
  return faults;
}

class Programs : public Workload {
 public:
  explicit Programs(const RunOptions& options) : options_(options) {}

  host::Launch plan(const Settings& /*settings*/) override {
    host::Launch launch = plan_launch(options_);
    host::check_shim(launch.preload);
    tree_ = std::make_unique<TempDir>();
    return launch;
  }

  host::Result drive(const Stage& stage, const host::Launch& launch) override {
    const Settings& settings = stage.settings;
    Cluster& cluster = stage.cluster;
    Log& log = stage.log;
    const std::unique_ptr<TempDir> tree = std::move(tree_);
    kernel::Kernel kernel(settings.chip(), settings.kernel, log, tree->path());
    for (const Site& site : cluster.sites()) kernel.add_card(site, cluster.card(site.card));
    for (const kernel::CallFault& fault : stage.calls.faults) kernel.add_fault(fault);
    stage.probes.add(kernel.checker());
    kernel.boot(cluster.topology());

    host::Launch staged = launch;
    staged.cpu.model_may_start_programs = !options_.rtl.specs.empty();
    staged.temporary_folder = tree->path().parent_path();
    staged.describe_model = [&cluster] {
      std::vector<std::string> lines;
      for (const Site& site : cluster.sites()) {
        for (const std::string& line : cluster.card(site.card).waiting_qps()) lines.push_back(line);
      }
      return lines;
    };
    host::Result result = host::Host(kernel, settings.host, log).run(staged);
    stage.calls = kernel.calls();
    return result;
  }

 private:
  const RunOptions& options_;
  std::unique_ptr<TempDir> tree_;
};

void check_files(const RunOptions& options, const host::Launch& launch) {
  std::vector<Input> inputs = inputs_of(options);
  for (const host::Program& program : launch.programs) {
    inputs.push_back({"the program", host::find_program(program.argv[0])});
  }
  check_outputs(outputs_of(options), inputs);
}

}  // namespace

Topology chosen_topology(const RunOptions& options, const ChipFacts& chip) {
  const std::string given = options.topology.value_or(options.servers ? "server" : "pair");
  const std::string name = lower_case(given);
  if (name == "server") {
    return blame("--servers", [&] {
      return Topology::servers(chip, parse_whole(options.servers.value_or("1")));
    });
  }
  if (options.servers) {
    throw std::invalid_argument(fmt::format("--servers does not go with --topology {}", given));
  }
  if (name == "pair") return Topology::pair(chip);
  if (name == "loopback") return Topology::loopback(chip);
  if (std::filesystem::exists(given)) return Topology::read(chip, given);
  throw std::invalid_argument(
      fmt::format("--topology takes pair, loopback, server or a file, and there is no file '{}'{}",
                  given, did_you_mean(given, {"pair", "loopback", "server"})));
}

host::Launch check(const RunOptions& options) {
  chosen_topology(options, Settings(options.model).chip());
  parse_faults(options.faults);
  return options.traffic ? host::Launch{} : plan_launch(options);
}

int execute(const RunOptions& options) {
  if (options.traffic) return run_traffic(options);
  Programs programs(options);
  try {
    return run(options, programs);
  } catch (const host::CannotRun& error) {
    fmt::print(stderr, "hblsim: {}\n", error.what());
    return error.status;
  }
}

int run(const RunOptions& options, Workload& workload) {
  const auto started = std::chrono::steady_clock::now();
  const Settings settings(options.model);
  const host::Launch launch = workload.plan(settings);
  const std::uint64_t seed = blame("--seed", [&] { return parse_whole(options.seed); });
  Log log;
  for (const std::string& filter : options.log_filters) log.enable(filter);

  const Faults faults = parse_faults(options.faults);
  kernel::CallRecord calls{faults.of_calls};
  Probes probes;
  Cluster cluster(workload.topology().value_or(chosen_topology(options, settings.chip())),
                  settings.card, settings.fabric, log, probes, faults.of_model, seed);
  ModelEvents::seal();
  check_files(options, launch);
  RtlRun rtl(options.rtl, settings.card, log, cluster);
  const Stage stage{settings, cluster, log, probes, rtl.harness(), seed, calls};
  DebugAids aids(options, stage);
  // Whatever can be refused has been by now: these empty the outputs.
  Observers observers(options, settings, cluster, log, probes);
  rtl.open_waves(probes);
  aids.open();

  host::Result result{.status = host::kSimulatorFailed};
  rtl.watch_over([&] { result = workload.drive(stage, launch); }, options.command.size());
  for (const kernel::CallFault& fault : calls.faults) {
    if (fault.injections != 0) continue;
    log.note(fault.spec, fmt::format("fault {} never struck: there were {} such calls", fault.spec,
                                     fault.seen));
  }
  log.flush();
  if (options.strict && result.status == 0 && log.warnings() != 0) {
    fmt::print(stderr, "hblsim: --strict fails the run: warnings: {}\n", log.warnings());
    result.status = host::kSimulatorFailed;
  }
  if (observers.analysis && !observers.analysis->check_invariants())
    result.status = host::kSimulatorFailed;

  const std::chrono::duration<double> wall_time = std::chrono::steady_clock::now() - started;
  const FinishedRun run{settings, cluster, calls,          observers,         launch,
                        result,   seed,    log.warnings(), wall_time.count(), workload.figures()};
  if (!options.quiet || options.budget) fmt::print(stderr, "{}", summary(run));
  if (observers.report) {
    observers.report->write(json_report(run));
    observers.report->close();
  }
  if (observers.html) {
    observers.html->write(html_page(json_report(run)));
    observers.html->close();
  }
  if (observers.analysis) observers.analysis->close();
  if (observers.capture) observers.capture->close();
  rtl.close_files();
  aids.close();
  if (!options.quiet) fmt::print(stderr, "{}", coverage_summary(options.rtl));
  return result.status;
}

}  // namespace hblsim::cli
