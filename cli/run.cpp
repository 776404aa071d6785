// hblsim run: the one place that puts the model, the fake kernel and the host together.
#include <fmt/core.h>

#include <chrono>
#include <cstring>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/debug_aids.h"
#include "cli/files.h"
#include "cli/huge_heap.h"
#include "cli/launch.h"
#include "cli/messages.h"
#include "cli/report.h"
#include "cli/rtl.h"
#include "cli/stress/traffic_run.h"
#include "cli/temp_dir.h"
#include "cli/unused_options.h"
#include "cli/workload.h"
#include "cli/workloads/workload_run.h"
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

  host::Result drive(const Model& model, const host::Launch& launch) override {
    const Settings& settings = model.settings;
    Cluster& cluster = model.cluster;
    Log& log = model.log;
    const std::unique_ptr<TempDir> tree = std::move(tree_);
    kernel::Kernel kernel(settings.chip(), settings.kernel, log, tree->path());
    for (const Site& site : cluster.sites()) kernel.add_card(site, cluster.card(site.card));
    for (const kernel::CallFault& fault : model.calls.faults) kernel.add_fault(fault);
    kernel.describe_cards(settings.card);
    model.probes.add(kernel.checker());
    kernel.boot(cluster.topology());

    stop_if_interrupted();
    host::Launch prepared = launch;
    prepared.cpu.model_may_start_programs = !options_.rtl.specs.empty();
    prepared.temporary_folder = tree->path().parent_path();
    prepared.describe_model = [&cluster] {
      std::vector<std::string> lines;
      for (const Site& site : cluster.sites()) {
        for (const std::string& line : cluster.card(site.card).waiting_qps()) lines.push_back(line);
      }
      return lines;
    };
    host::Result result = host::Host(kernel, settings.host, log).run(prepared);
    model.calls = kernel.calls();
    return result;
  }

 private:
  const RunOptions& options_;
  std::unique_ptr<TempDir> tree_;
};

void note_unused_faults(const kernel::CallRecord& calls, Log& log) {
  for (const kernel::CallFault& fault : calls.faults) {
    if (fault.injections != 0) continue;
    log.note(fault.spec, fmt::format("fault {} was never injected: there were {} such calls",
                                     fault.spec, fault.seen));
  }
}

void check_files(const RunOptions& options, const host::Launch& launch) {
  std::vector<Input> inputs = inputs_of(options);
  for (const host::Program& program : launch.programs) {
    inputs.push_back({"the program", host::find_program(program.argv[0])});
  }
  check_outputs(outputs_of(options), inputs);
}

void refuse_users_of_payload(const RunOptions& options) {
  if (options.model.moves_payload) return;
  const auto refuse = [](bool given, std::string_view reason) {
    if (given) throw std::invalid_argument(fmt::format("--no-payload: {}", reason));
  };
  refuse(!options.traffic && !options.workload,
         "only run --traffic and run --workload can do without the bytes; programs, stress and "
         "replay read them");
  refuse(options.pcap.has_value(), "--pcap writes the bytes");
  refuse(options.record.has_value(), "--record writes the bytes");
}

Topology chosen_cards(const RunOptions& options, const ChipFacts& chip) {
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

}  // namespace

Topology chosen_topology(const RunOptions& options, const ChipFacts& chip) {
  Topology topology = chosen_cards(options, chip);
  if (!options.fabric) return topology;
  const ModelOptions model = options.unimproved.value_or(options.model);
  const Settings settings({std::string(chip.name), model.configs, model.sets});
  const auto tiers = static_cast<unsigned>(
      1 + choose("fabric", *options.fabric, {"switch", "leaf-spine", "fat-tree"}));
  blame("--fabric " + *options.fabric,
        [&] { topology.add_tree(tiers, settings.fabric.tree, settings.card.port_gbps); });
  return topology;
}

host::Launch check(const RunOptions& options) {
  const RunOptions changed = improved(options);
  improved(chosen_topology(changed, Settings(changed.model).chip()), changed);
  parse_faults(options.faults);
  refuse_users_of_payload(options);
  return options.traffic || options.workload ? host::Launch{} : plan_launch(options);
}

int execute(const RunOptions& options) {
  if (options.workload) return run_workload(options);
  if (options.traffic) return run_traffic(options);
  Programs programs(options);
  try {
    return run(options, programs);
  } catch (const host::CannotRun& error) {
    fmt::print(stderr, "hblsim: {}\n", error.what());
    return error.status;
  }
}

int run(const RunOptions& given, Workload& workload) {
  const RunOptions options = improved(given);
  const auto started = std::chrono::steady_clock::now();
  refuse_users_of_payload(options);
  Settings settings(options.model);
  follow_rtl(options.rtl, settings.card);
  host::Launch launch = workload.plan(settings);
  const std::uint64_t seed = blame("--seed", [&] { return parse_whole(options.seed); });
  Log log;
  for (const std::string& filter : options.log_filters) log.enable(filter);

  const Faults faults = parse_faults(options.faults);
  kernel::CallRecord calls{faults.of_calls};
  Probes probes;
  Topology topology =
      improved(workload.topology().value_or(chosen_topology(options, settings.chip())), options);
  grow_heap_for(topology.sites.size());
  Cluster cluster(std::move(topology), settings.card, settings.fabric, log, probes, faults.of_model,
                  seed);
  ModelEvents::seal();
  check_files(options, launch);
  RtlRun rtl(options.rtl, settings.card, log, cluster);
  if (!settings.card.moves_payload &&
      (rtl.harness().replaces("port") || rtl.harness().replaces("partner")))
    throw std::invalid_argument("--no-payload: a port or a partner in RTL carries the bytes");
  rtl.harness().seed = seed;
  rtl.harness().set_back_pressure(workload.back_pressure());
  const Model model{settings, cluster, log, probes, rtl.harness(), seed, calls};
  DebugAids aids(options, model);
  // Whatever can be refused has been by now.
  note_unused_options(options, settings, workload, cluster.topology());

  Ending ending;
  Observers observers(options, settings, cluster, log, probes);
  if (observers.analysis) {
    launch.on_slice = [&cpu = observers.analysis->cpu_time()](const host::CpuSlice& slice) {
      cpu.add(slice.thread, slice.rank, slice.start, slice.end, slice.busy);
    };
  }
  host::Result result{.status = host::kSimulatorFailed};
  ending.attempt([&] {
    rtl.open_waves(probes);
    aids.open();
    // The host passes a signal to programs. With none, the model stops before its next event.
    std::optional<ModelEvents::Watcher> signal_check;
    if (launch.programs.empty()) signal_check.emplace(stop_if_interrupted);
    rtl.watch_over([&] { result = workload.drive(model, launch); }, options.command.size());
  });
  if (const int signal = ending.signal()) {
    result.reproducible = false;
    result.reasons.push_back(fmt::format("{}{} ({})", kStoppedBySignal, signal, strsignal(signal)));
  }
  note_unused_faults(calls, log);
  log.flush();
  if (options.strict && result.status == 0 && log.warnings() != 0) {
    fmt::print(stderr, "hblsim: --strict fails the run: warnings: {}\n", log.warnings());
    result.status = host::kSimulatorFailed;
  }
  if (observers.analysis) observers.analysis->conclude(workload.paced());
  if (observers.analysis && !observers.analysis->check_invariants())
    result.status = host::kSimulatorFailed;

  const std::chrono::duration<double> wall_time = std::chrono::steady_clock::now() - started;
  const FinishedRun run{
      options,        settings,          cluster,           calls, observers, launch, result, seed,
      log.warnings(), wall_time.count(), workload.figures()};
  if (!options.quiet || options.budget) fmt::print(stderr, "{}", summary(run));
  if (options.budget && observers.analysis->summary().empty()) {
    note("--budget has nothing to show: no WQE completed");
  }
  observers.close(ending);
  rtl.close(ending);
  aids.close(ending);
  if (!options.quiet)
    ending.attempt([&] { fmt::print(stderr, "{}", coverage_summary(options.rtl)); });
  if (options.what_if && ending.status(result.status) == 0) {
    ending.attempt([&] { observers.analysis->try_improvements(options, run.figures); });
  } else if (options.what_if) {
    note("--what-if is left out, since the run failed");
  }
  observers.write_reports(ending, [&] {
    result.status = ending.status(result.status);
    return json_report(run);
  });
  ending.throw_if_failed();
  return result.status;
}

}  // namespace hblsim::cli
