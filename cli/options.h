// What the command line asked for, as it was typed. docs/reference/command-line.md describes each
// option.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace hblsim::cli {

using Words = std::vector<std::string>;

// The options that choose the chip and its parameters.
struct ModelOptions {
  std::optional<std::string> chip;
  Words configs;
  Words sets;
  bool fast_paths = true;
  bool moves_payload = true;
};

// --rtl, --waves and those that go with them.
struct RtlOptions {
  Words specs;
  std::optional<std::string> coverage;
  std::optional<std::string> waves;
  std::optional<std::string> window;
  std::optional<std::string> cards;
  std::optional<std::string> blocks;
};

struct RunOptions {
  Words arguments;  // the whole command line
  Words given;      // the name of each option, as often as it was typed
  ModelOptions model;
  RtlOptions rtl;
  std::optional<std::string> topology;
  std::optional<std::string> servers;
  std::optional<std::string> fabric;
  std::string copies = "1";
  std::string provider = "builtin";
  std::string seed = "0";
  Words faults;
  std::optional<std::string> report;
  std::optional<std::string> html;
  std::optional<std::string> wqes;
  std::optional<std::string> timeline;
  bool budget = false;
  bool what_if = false;
  Words improvements;
  std::optional<ModelOptions> unimproved;  // `model` without them, which sizes the fabric
  std::optional<std::string> rerun;        // the report of a run that --what-if has started
  std::optional<std::string> pcap;
  Words log_filters;
  bool strict = false;
  bool quiet = false;
  std::string cpu = "auto";
  std::optional<std::string> timeout;
  bool seed_given = false;
  std::optional<std::string> traffic;
  std::optional<std::string> workload;
  std::string algorithm = "hierarchical";
  std::string cc = "none";
  std::optional<std::string> qp_timeout;
  std::optional<std::string> recording;  // that is being replayed
  std::optional<std::string> record;
  std::optional<std::string> vectors;
  Words dumps;
  Words command;  // programs and their arguments, between ":" words
};

struct ParamsOptions {
  ModelOptions model;
  std::string format = "text";
  Words filters;
};

struct SweepOptions {
  Words given;
  std::string out = "sweep";
  Words axes;
  std::optional<std::string> seeds;
  std::optional<std::string> jobs;
  std::optional<std::string> shard;
  Words figures;
  Words plots;
  bool merge = false;
  Words run_words;  // options for each run; with `merge`, the parts' folders
  Words command;
};

struct CalibrateOptions {
  Words given;
  ModelOptions model;
  std::string out = "calibrated.toml";
  Words fit;
  std::string holdout = "25%";
  std::string noise = "2%";
  std::string seed = "0";
  std::optional<std::string> jobs;
  Words files;
};

struct StressOptions {
  RunOptions run;
  std::optional<std::string> observer;  // the name of an option that writes about one run
  std::optional<std::string> seeds;
  std::optional<std::string> out;
  std::optional<std::string> jobs;
  std::optional<std::string> shard;
  std::string cpu_limit = "60";
  bool merge = false;
  bool print = false;
  bool shrink = true;
  bool fail_fast = false;
  bool full_coverage = false;
  Words files;  // with `merge`, the parts' folders
};

struct FailpointsOptions {
  std::string error = "ENOMEM";
  std::optional<std::string> jobs;
  Words run_words;  // options for each run
  Words command;
};

struct ReplayOptions {
  RunOptions run;
  Words files;
};

struct CompareOptions {
  Words reports;
};

struct WiringOptions {
  RunOptions run;
};

struct DoctorOptions {
  std::string provider = "builtin";
};

// Help or the version has been printed.
struct NothingToDo {};

using Options = std::variant<NothingToDo, RunOptions, ParamsOptions, SweepOptions, CalibrateOptions,
                             StressOptions, FailpointsOptions, ReplayOptions, CompareOptions,
                             WiringOptions, DoctorOptions>;

// `arguments` starts after the program's name. Throws std::invalid_argument.
Options parse_command_line(const Words& arguments);

}  // namespace hblsim::cli
