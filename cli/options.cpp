// The only source that includes CLI11, which is slow to compile.
#include "cli/options.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <stdexcept>

#include "cli/about.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

// Given twice, the later one wins.
template <class Target>
CLI::Option* add(CLI::App& app, const char* name, const char* value, Target& target,
                 const char* help) {
  return app
      .add_option_function<std::string>(
          name, [&target](const std::string& text) { target = text; }, help)
      ->type_name(value)
      ->take_last();
}

CLI::Option* add(CLI::App& app, const char* name, const char* value, Words& target,
                 const char* help) {
  return app.add_option(name)
      ->description(help)
      ->each([&target](const std::string& text) { target.push_back(text); })
      ->type_name(value)
      ->take_all();
}

void add_model_options(CLI::App& app, ModelOptions& o) {
  add(app, "--chip", "gaudi2|gaudi3|next", o.chip, "The kind of card; gaudi2 by default");
  add(app, "--config", "FILE.toml", o.configs, "Read parameters from a file; repeatable");
  add(app, "--set", "KEY=VALUE", o.sets, "Set a parameter, over any file; repeatable");
}

void add_topology_options(CLI::App& app, RunOptions& o) {
  add(app, "--topology", "pair|loopback|server|FILE", o.topology,
      "The cards and their cables; pair by default");
  add(app, "--servers", "N", o.servers, "N eight-card servers, joined by a switch");
  add(app, "--fabric", "switch|leaf-spine|fat-tree", o.fabric,
      "What joins the external ports; the fabric.* parameters size it");
}

void add_rtl_options(CLI::App& app, RtlOptions& o) {
  add(app, "--rtl", "all|BLOCK[=FILE.so],...", o.specs,
      "Use RTL for qp_context, wqe_fetch, mmu, cq_writer, a port or a partner");
  add(app, "--rtl-coverage", "COUNTS.dat", o.coverage,
      "Add the RTL's line and toggle counts to a file");
  add(app, "--waves", "FILE.fst|FILE.vcd", o.waves, "Write the model's and the RTL's signals");
  add(app, "--waves-window", "FROM..TO", o.window, "Only this span of simulated time");
  add(app, "--waves-cards", "N,...", o.cards, "Only these cards");
  add(app, "--waves-blocks", "BLOCK,...", o.blocks, "Only these blocks");
}

CLI::App* add_run(CLI::App& parent, RunOptions& o, const char* name = "run",
                  const char* help = "Run programs on simulated cards") {
  CLI::App& app = *parent.add_subcommand(name, help);
  app.footer("Then: -- PROGRAM [ARG...] [: PROGRAM [ARG...]]...");
  app.prefix_command();
  add_model_options(app, o.model);
  add_topology_options(app, o);
  add(app, "-n", "N", o.copies, "Copies of each program, with HBLSIM_RANK and HBLSIM_RANKS set");
  add(app, "--provider", "builtin|shipping|DIR", o.provider,
      "Our libhbl with the ABI that Intel ships, or the folder of another");
  add(app, "--fault", "SPEC", o.faults, "Inject a fault, such as link.drop=0.01; repeatable");
  add(app, "--seed", "N", o.seed, "The seed of the faults and the switches")
      ->each([&o](const std::string&) { o.seed_given = true; });
  add(app, "--record", "FILE", o.record, "Write all that the host does, for hblsim replay");
  add(app, "--dump-at", "TIME|error", o.dumps,
      "Print QPs, rings, TLBs and page tables; repeatable");
  add(app, "--vectors", "DIR", o.vectors, "Write the RTL's inputs and outputs, for $readmemh");
  add(app, "--traffic", "FILE", o.traffic, "Run a traffic file in place of programs");
  add(app, "--workload", "PATH", o.workload,
      "Run a Chakra trace, or a CSV of flows and collectives, in place of programs");
  add(app, "--algorithm", "hierarchical|ring", o.algorithm, "The schedule of its collectives");
  add(app, "--cc", "LAW", o.cc, "Its congestion control, such as dcqcn or swift");
  add(app, "--qp-timeout", "N", o.qp_timeout, "When its QPs resend, as in hbl_perf");
  add(app, "--report", "FILE.json", o.report, "Write figures, counters and parameters");
  add(app, "--html", "FILE", o.html, "Write the report as a page with charts");
  add(app, "--wqes", "FILE.csv", o.wqes, "Write each WQE's latency budget");
  add(app, "--timeline", "FILE.json", o.timeline, "Write each WQE's path, for Perfetto");
  app.add_flag_callback(
      "--budget", [&o] { o.budget = true; }, "Print where the WQEs' time went, and the bottleneck");
  app.add_flag_callback(
      "--what-if", [&o] { o.what_if = true; },
      "Rerun with each leading suspect improved, and rank the gains");
  add(app, "--improve", "SUSPECT", o.improvements,
      "Run with one improved, such as pcie_latency; repeatable");
  add(app, "--rerun", "FILE.json", o.rerun, "")->group("");
  app.add_option_function<std::string>(
         "--cpu-time",
         [&o](const std::string& scale) { o.model.sets.push_back("host.cpu_scale=" + scale); },
         "Charge programs their measured CPU time, times SCALE; the run will not repeat")
      ->type_name("SCALE")
      ->take_last();
  add(app, "--pcap", "FILE", o.pcap, "Write the frames, for Wireshark");
  add_rtl_options(app, o.rtl);
  app.add_flag("--log")
      ->description("Trace on standard error; --log=TOPIC,... or --log=all chooses what")
      ->take_all()
      ->each([&o](const std::string& text) {
        o.log_filters.push_back(text == "true" ? "" : text);  // CLI11's value for a bare flag
      });
  app.add_flag_callback(
      "--strict", [&o] { o.strict = true; }, "Fail the run if there was a warning");
  app.add_flag_callback(
      "-q,--quiet", [&o] { o.quiet = true; }, "Print no summary");
  add(app, "--timeout", "DURATION", o.timeout, "Limit simulated time, the QP drain aside");
  app.add_flag_callback(
      "--no-payload", [&o] { o.model.moves_payload = false; },
      "Move no data bytes of a traffic file or a workload; the times stay the same");
  app.add_flag_callback(
      "--no-fast-paths", [&o] { o.model.fast_paths = false; },
      "Take no shortcut: slower, with the same results");
  add(app, "--cpu", "auto|N|none", o.cpu, "The core for the simulator and the programs");
  return &app;
}

// A command with the options of `run`, but for those about programs.
CLI::App& add_without_programs(CLI::App& parent, RunOptions& o, const char* name,
                               const char* help) {
  CLI::App& app = *add_run(parent, o, name, help);
  app.prefix_command(false);
  for (const char* option : {"-n", "--provider", "--cpu", "--cpu-time", "--traffic", "--workload",
                             "--algorithm", "--cc", "--qp-timeout"}) {
    app.remove_option(app.get_option(option));
  }
  return app;
}

CLI::App* add_stress(CLI::App& parent, StressOptions& o) {
  CLI::App& app = add_without_programs(parent, o.run, "stress",
                                       "Check random or directed traffic against a reference");
  for (const char* option : {"--what-if", "--improve", "--rerun"})
    app.remove_option(app.get_option(option));
  app.footer("Any other WORD is a traffic file. One such file, with no --out, runs alone.");
  const auto flag = [&app](const char* name, bool& target, bool value, const char* help) {
    app.add_flag_callback(
        name, [&target, value] { target = value; }, help);
  };
  add(app, "--seeds", "LIST", o.seeds, "The random cases (default: 1-100, if there is no file)");
  add(app, "-o,--out", "DIR", o.out, "The folder of the results (default: stress)");
  add(app, "-j,--jobs", "N", o.jobs, "Cases at once (default: one a core)");
  add(app, "--shard", "I/N", o.shard, "Run only part I of N, counted from 0 or from 1");
  add(app, "--cpu-limit", "SECONDS", o.cpu_limit,
      "CPU time after which a case has hung (default: 60)");
  flag("--merge", o.merge, true, "Run nothing: join the folders that follow into --out");
  flag("--print", o.print, true, "Run nothing: print one seed's traffic file");
  flag("--no-shrink", o.shrink, false, "Keep failed cases as they are");
  flag("--fail-fast", o.fail_fast, true, "Stop at the first failure");
  flag("--full-coverage", o.full_coverage, true, "Fail unless every point of the test plan is hit");
  app.callback([&app, &o] {
    for (const CLI::Option* option : app.parse_order()) {
      const bool writes =
          option->get_type_name().starts_with("FILE") && !option->check_name("--config");
      if (writes || option->check_name("--log") || option->check_name("--dump-at") ||
          option->check_name("--vectors"))
        o.observer = option->get_name();
    }
  });
  return &app;
}

CLI::App* add_replay(CLI::App& parent, ReplayOptions& o) {
  CLI::App& app =
      add_without_programs(parent, o.run, "replay", "Run a recording again, without its programs");
  app.footer(
      "Then: FILE, as --record wrote it. It sets the chip, the topology and the parameters.");
  for (const char* option : {"--chip", "--config", "--topology", "--servers", "--fabric"}) {
    app.remove_option(app.get_option(option));
  }
  return &app;
}

CLI::App* add_params(CLI::App& parent, ParamsOptions& o) {
  CLI::App& app = *parent.add_subcommand("params", "List the parameters and their sources");
  app.footer("Any other WORD keeps only the keys that contain it.");
  add_model_options(app, o.model);
  add(app, "--format", "text|toml|csv", o.format, "toml is a file for --config");
  return &app;
}

CLI::App* add_sweep(CLI::App& parent, SweepOptions& o) {
  CLI::App& app = *parent.add_subcommand("sweep", "Run a grid of parameters, arguments and seeds");
  app.footer("Then: [options of hblsim run] -- PROGRAM [ARG...]\nRun it again to resume.");
  add(app, "--vary", "NAME=VALUE,...", o.axes,
      "A parameter, or {NAME} in the command; takes 1..9:+2 and 64..1MiB:x4; repeatable");
  add(app, "--seeds", "LIST", o.seeds, "Run each point with each seed, as in 1-10");
  add(app, "-o,--out", "DIR", o.out, "The folder of the results (default: sweep)");
  add(app, "-j,--jobs", "N", o.jobs, "Runs at once (default: one a core)");
  add(app, "--shard", "I/N", o.shard, "Run only part I of N, counted from 0 or from 1");
  app.add_flag_callback(
      "--merge", [&o] { o.merge = true; }, "Run nothing: join the folders that follow into --out");
  add(app, "--figure", "NAME=REGEX", o.figures,
      "Make a column of the programs' output; repeatable");
  add(app, "--plot", "COLUMN", o.plots, "Plot this against the first --vary; repeatable");
  return &app;
}

CLI::App* add_calibrate(CLI::App& parent, CalibrateOptions& o) {
  CLI::App& app =
      *parent.add_subcommand("calibrate", "Fit the assumed parameters to results from a board");
  app.footer(
      "Then: FILE..., each the output of hbl_perf, ib_write_lat or ib_write_bw, or a CSV "
      "file\nwith the columns command, value and unit.");
  add_model_options(app, o.model);
  add(app, "-o,--out", "FILE.toml", o.out, "The config to write (default: calibrated.toml)");
  add(app, "--fit", "KEY,...", o.fit, "Fit only these (default: the assumed times and rates)");
  add(app, "--holdout", "SHARE", o.holdout, "Of the points, to test the fit on (default: 25%)");
  add(app, "--noise", "SHARE", o.noise, "Standard deviation of a measurement (default: 2%)");
  add(app, "--seed", "N", o.seed, "Picks the points that are held out");
  add(app, "-j,--jobs", "N", o.jobs, "Runs at once (default: one a core)");
  return &app;
}

CLI::App* add_failpoints(CLI::App& parent, FailpointsOptions& o) {
  CLI::App& app =
      *parent.add_subcommand("failpoints", "Fail each ioctl and mmap of a program, one at a time");
  app.footer("Then: [options of hblsim run] -- PROGRAM [ARG...]");
  add(app, "--errno", "NAME", o.error, "What each call fails with (default: ENOMEM)");
  add(app, "-j,--jobs", "N", o.jobs, "Runs at once (default: one a core)");
  return &app;
}

CLI::App* add_wiring(CLI::App& parent, WiringOptions& o) {
  CLI::App& app = *parent.add_subcommand("wiring", "List what each port is cabled to");
  add_model_options(app, o.run.model);
  add_topology_options(app, o.run);
  return &app;
}

CLI::App* add_doctor(CLI::App& parent, DoctorOptions& o) {
  CLI::App& app = *parent.add_subcommand("doctor", "Check what a run needs of this machine");
  add(app, "--provider", "builtin|DIR", o.provider, "Try another libhbl");
  return &app;
}

Words given_options(const CLI::App& app) {
  Words names;
  for (const CLI::Option* option : app.parse_order()) names.push_back(option->get_name());
  return names;
}

// `also` is a command to which `app` passes options on.
void refuse_if_option(const CLI::App& app, const std::string& word,
                      const CLI::App* also = nullptr) {
  if (!word.starts_with('-')) return;
  Words names;
  for (const CLI::App* each : {&app, also}) {
    if (each == nullptr) continue;
    for (const CLI::Option* option : each->get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
  }
  const std::string hint =
      did_you_mean(word.substr(0, word.find('=')), {names.begin(), names.end()});
  throw std::invalid_argument(
      fmt::format("unknown option '{}'{}", word, hint.empty() ? "; see --help" : hint));
}

Words operands(const CLI::App& app, const Words& after_dashes) {
  Words words = app.remaining();
  for (const std::string& word : words) refuse_if_option(app, word);
  words.insert(words.end(), after_dashes.begin(), after_dashes.end());
  return words;
}

// The programs may come without a "--" before them, as with mpirun.
Words programs(const CLI::App& app, const Words& after_dashes) {
  Words words = app.remaining();
  if (words.empty()) return after_dashes;
  const std::string& first = words.front();
  refuse_if_option(app, first);
  if (after_dashes.empty()) return words;
  const std::string hint = app.count("--log") != 0 ? "; for a filter, write --log=" + first : "";
  throw std::invalid_argument(fmt::format("unexpected '{}' before '--'{}", first, hint));
}

// What `app` does not know it passes to each run.
Words words_for_runs(const CLI::App& app, const CLI::App& run_app) {
  Words words = app.remaining();
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('='));
    const bool of_run = !name.starts_with("--") || run_app.get_option_no_throw(name) != nullptr;
    if (!of_run) refuse_if_option(app, word, &run_app);
  }
  return words;
}

}  // namespace

Options parse_command_line(const Words& arguments) {
  CLI::App app("Runs RDMA programs for Intel Gaudi on a simulated NIC.", "hblsim");
  app.set_version_flag("--version", fmt::format("hblsim {}", kVersion));
  app.allow_extras()->require_subcommand(0, 1);
  app.get_formatter()->column_width(32);

  RunOptions run;
  ParamsOptions params;
  SweepOptions sweep;
  CalibrateOptions calibrate;
  StressOptions stress;
  FailpointsOptions failpoints;
  ReplayOptions replay;
  WiringOptions wiring;
  DoctorOptions doctor;
  const CLI::App* run_app = add_run(app, run);
  const CLI::App* replay_app = add_replay(app, replay);
  const CLI::App* stress_app = add_stress(app, stress);
  const CLI::App* params_app = add_params(app, params);
  const CLI::App* wiring_app = add_wiring(app, wiring);
  const CLI::App* compare_app =
      app.add_subcommand("compare", "Show what differs between two reports")
          ->footer("Then: A.json B.json");
  const CLI::App* sweep_app = add_sweep(app, sweep);
  const CLI::App* calibrate_app = add_calibrate(app, calibrate);
  const CLI::App* failpoints_app = add_failpoints(app, failpoints);
  const CLI::App* doctor_app = add_doctor(app, doctor);

  const auto dashes = std::ranges::find(arguments, "--");
  const Words after_dashes(dashes + (dashes == arguments.end() ? 0 : 1), arguments.end());
  try {
    app.parse(Words(std::make_reverse_iterator(dashes), arguments.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return NothingToDo{};
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(error.what());
  }

  if (const Words stray = app.remaining(); !stray.empty()) {
    refuse_if_option(app, stray.front());
    Words names;
    for (const CLI::App* each : app.get_subcommands({})) names.push_back(each->get_name());
    choose("command", stray.front(), {names.begin(), names.end()});
    throw std::invalid_argument(fmt::format("did you mean '{}'?", lower_case(stray.front())));
  }
  if (*run_app) {
    run.arguments = arguments;
    run.given = given_options(*run_app);
    run.command = programs(*run_app, after_dashes);
    return run;
  }
  if (*replay_app) {
    replay.run.arguments = arguments;
    replay.run.given = given_options(*replay_app);
    replay.files = operands(*replay_app, after_dashes);
    return replay;
  }
  if (*stress_app) {
    stress.run.given = given_options(*stress_app);
    stress.files = operands(*stress_app, after_dashes);
    return stress;
  }
  if (*params_app) {
    params.filters = operands(*params_app, after_dashes);
    return params;
  }
  if (*compare_app) return CompareOptions{operands(*compare_app, after_dashes)};
  if (*calibrate_app) {
    calibrate.given = given_options(*calibrate_app);
    calibrate.files = operands(*calibrate_app, after_dashes);
    return calibrate;
  }
  if (*sweep_app) {
    sweep.given = given_options(*sweep_app);
    sweep.run_words = sweep.merge ? operands(*sweep_app, {}) : words_for_runs(*sweep_app, *run_app);
    sweep.command = after_dashes;
    return sweep;
  }
  if (*failpoints_app) {
    if (after_dashes.empty()) throw std::invalid_argument("failpoints needs -- and then a program");
    failpoints.run_words = words_for_runs(*failpoints_app, *run_app);
    failpoints.command = after_dashes;
    return failpoints;
  }
  if (*wiring_app) {
    if (operands(*wiring_app, after_dashes).empty()) return wiring;
    throw std::invalid_argument("wiring takes only options; for a topology, write --topology NAME");
  }
  if (*doctor_app) {
    if (operands(*doctor_app, after_dashes).empty()) return doctor;
    throw std::invalid_argument("doctor takes only options; for a provider, write --provider DIR");
  }
  throw std::invalid_argument("a command is needed\n" + app.help());
}

}  // namespace hblsim::cli
