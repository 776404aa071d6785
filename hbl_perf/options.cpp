#include "hbl_perf/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <bit>
#include <map>

#include "congestion/choice.h"

namespace hbl::perf {
namespace {

constexpr std::uint64_t kMaxMessageBytes = 1 << 30;
constexpr unsigned kMaxRanks = 256;  // more could not be summed exactly in BF16

struct Command {
  Test test;
  const char* name;
  const char* summary;
  std::uint64_t size;
  std::uint64_t iterations;
  collectives::Kind collective{};
};

constexpr Command collective(collectives::Kind kind, const char* summary, std::uint64_t size) {
  return {Test::kCollective,
          collectives::kKindNames[static_cast<std::size_t>(kind)],
          summary,
          size,
          4,
          kind};
}

using enum collectives::Kind;
constexpr std::array<Command, 8> kCommands{{
    {Test::kWriteBandwidth, "write-bw", "Bandwidth of writes from rank 0 to rank 1", 64 << 10,
     1000},
    {Test::kWriteLatency, "write-lat", "Half the round trip of a ping-pong of writes", 8, 1000},
    collective(kAllReduce, "Every rank gets the sum of all inputs", 32 << 20),
    collective(kAllGather, "Every rank gets all inputs", 4 << 20),
    collective(kReduceScatter, "Every rank gets its part of the sum", 32 << 20),
    collective(kAllToAll, "Every rank gets its part of each input", 32 << 20),
    collective(kBroadcast, "Every rank gets the input of rank 0", 32 << 20),
    collective(kSendRecv, "Every rank sends to one rank and receives from one", 32 << 20),
}};

// The units of hblsim's own sizes.
CLI::Validator with_size_unit() {
  const std::map<std::string, std::uint64_t> units{
      {"b", 1},       {"kib", 1 << 10}, {"mib", 1 << 20}, {"gib", 1 << 30},  {"k", 1 << 10},
      {"m", 1 << 20}, {"g", 1 << 30},   {"kb", 1000},     {"mb", 1'000'000}, {"gb", 1'000'000'000}};
  return CLI::AsNumberWithUnit(units).description("");
}

// Compares the letters in any order, which finds one that is swapped, missing or wrong.
std::string suggestion(const std::string& word, const std::vector<std::string>& names) {
  const auto letters = [](std::string text) {
    std::ranges::sort(text);
    return text;
  };
  std::string best;
  std::size_t least_difference = 3;
  for (const std::string& name : names) {
    std::string difference;
    std::ranges::set_symmetric_difference(letters(word), letters(name),
                                          std::back_inserter(difference));
    if (difference.size() >= least_difference) continue;
    least_difference = difference.size();
    best = name;
  }
  return best.empty() ? "" : "; did you mean '" + best + "'?";
}

std::string explain(const CLI::App* app, const CLI::Error& error) {
  const std::vector<std::string> unknown = app->remaining(true);
  if (unknown.empty()) return CLI::FailureMessage::simple(app, error);
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    names.emplace_back(command.name);
    for (const CLI::Option* option : app->get_subcommand(command.name)->get_options()) {
      if (app->got_subcommand(command.name)) names.push_back(option->get_name());
    }
  }
  return "hbl_perf: unknown word '" + unknown[0] + "'" +
         suggestion(unknown[0].substr(0, unknown[0].find('=')), names) + "\n";
}

template <class Enum, class Names>
void add_choice(CLI::App& app, const char* name, Enum& target, const Names& names,
                const char* help) {
  app.add_option_function<std::string>(
         name,
         [&](const std::string& word) {
           target = static_cast<Enum>(std::find(names.begin(), names.end(), word) - names.begin());
         },
         help)
      ->transform(
          CLI::IsMember(std::vector<std::string>(names.begin(), names.end()), CLI::ignore_case));
}

std::uint64_t parse_size(std::string text) {
  const auto in_range = CLI::Range(std::uint64_t{1}, kMaxMessageBytes);
  for (const CLI::Validator& step : {with_size_unit(), CLI::Validator(in_range)}) {
    std::string complaint;
    try {
      complaint = step(text);
    } catch (const CLI::ValidationError& error) {
      complaint = error.what();
    }
    if (!complaint.empty()) throw CLI::ValidationError("--size", complaint);
  }
  return std::stoull(text, nullptr, 0);
}

// SIZE, or FIRST..LAST[:xFACTOR] as in a sweep.
void read_sizes(const std::string& text, Options& options) {
  const std::size_t dots = text.find("..");
  options.size = parse_size(text.substr(0, dots));
  if (dots == std::string::npos) return;
  if (options.test != Test::kCollective)
    throw CLI::ValidationError("--size", "only a collective takes a range; use hblsim sweep");
  const std::string rest = text.substr(dots + 2);
  const std::size_t times = rest.find(":x");
  options.last_size = parse_size(rest.substr(0, times));
  if (times != std::string::npos) options.size_factor = parse_size(rest.substr(times + 2));
  if (options.last_size < options.size || options.size_factor < 2)
    throw CLI::ValidationError("--size", "a range must rise, as 1KiB..32MiB:x4 does");
}

void add_common(CLI::App& app, Options& options) {
  app.add_option_function<std::string>(
         "--size", [&](const std::string& text) { read_sizes(text, options); },
         options.test == Test::kCollective
             ? "Bytes in each rank's input; takes KiB, MiB or GiB, and a range as in 1KiB..32MiB:x4"
             : "Bytes in a message; takes KiB, MiB or GiB")
      ->type_name("BYTES")
      ->default_str(std::to_string(options.size));
  app.add_option("--iters", options.iterations, "Iterations")
      ->check(CLI::Range(1, 1'000'000'000).description(""));
  add_choice(app, "--memory", options.memory, kMemoryNames,
             "Where the buffers are; huge is host memory on 2 MiB pages. By default device, if the "
             "card has it");
  app.add_option("--mtu", options.path.mtu,
                 "Payload bytes in a packet; by default the most that the card takes")
      ->default_str("")
      ->transform(with_size_unit())
      ->check(CLI::IsMember({1024, 2048, 4096, 8192}));
  app.add_option("--qp-timeout", options.path.timeout, "Resend after about 2^(N+2) microseconds")
      ->check(CLI::Range(1, 17))
      ->default_str(std::to_string(options.path.timeout));
  app.add_option(
         "--cc", options.path.cc,
         "Congestion control on external ports: none, dcqcn, swift or a law's FILE.so, then "
         ",KEY=VALUE for each setting")
      ->default_str("none");
  app.add_flag("--check", options.check, "Compare the data that arrived; a collective always does");
  app.add_option("--seed", options.seed, "Of the data; the same on all ranks");

  const std::string group = "Ranks";
  app.add_option("--rank", options.placement.rank, "This process")
      ->envname("HBLSIM_RANK")
      ->group(group);
  app.add_option("--ranks", options.placement.ranks, "Processes")
      ->envname("HBLSIM_RANKS")
      ->group(group);
  app.add_option("--card", options.card, "N of hbl_N")->default_str("the rank")->group(group);
  app.add_option("--host", options.placement.host, "IPv4 address at which rank 0 listens")
      ->check(CLI::ValidIPV4)
      ->group(group);
  app.add_option("--tcp-port", options.placement.tcp_port, "And its port")->group(group);
}

void add_write_options(CLI::App& app, Options& options) {
  app.add_option("--qps", options.qps, "QPs on each port")->check(CLI::Range(1, 8191));
  app.add_option("--ports", options.ports, "Ports, of the same kind as the first")
      ->check(CLI::Range(1, 24));
  app.add_option("--first-port", options.first_port, "The first port, counted from 1")
      ->check(CLI::Range(1, 24));
  app.add_option("--depth", options.depth, "Entries in a WQ; a power of two")
      ->check(CLI::Range(16, 32768));
  app.add_option("--cq-interval", options.cq_interval, "Writes for each local completion");
  if (options.test == Test::kWriteBandwidth) {
    app.add_option("--batch", options.batch, "Writes for each doorbell");
  }
}

void add_collective_options(CLI::App& app, Options& options) {
  add_choice(app, "--type", options.type, kTypeNames, "Of the elements; fp32 by default");
  if (has_ring(options.collective)) {
    add_choice(app, "--algorithm", options.algorithm, collectives::kAlgorithmNames,
               "The schedule; by default hierarchical, which is HCL's");
  }
  app.add_flag("--serial", options.serial,
               "Start an iteration only when the last has ended, to measure latency");
}

void validate(const Options& options) {
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw CLI::ValidationError(rule);
  };
  require(options.placement.rank < options.placement.ranks, "--rank must be below --ranks");
  require(std::has_single_bit(options.depth), "--depth must be a power of two");
  require(options.batch - 1 < options.depth - 1, "--batch must be from 1 to --depth less 1");
  require(options.cq_interval - 1 < options.depth - 1,
          "--cq-interval must be from 1 to --depth less 1");
  if (options.test == Test::kCollective) {
    require(options.placement.ranks >= 2 && options.placement.ranks <= kMaxRanks,
            std::string(name_of(options.collective)) + " takes 2 to " + std::to_string(kMaxRanks) +
                " ranks: hblsim run -n N");
    require(options.size % bytes_of(options.type) == 0,
            "--size must be a multiple of " + std::to_string(bytes_of(options.type)));
  } else {
    require(options.placement.ranks <= 2,
            "this test takes 2 ranks, or 1 whose ports are looped back");
  }
}

void fit_law(Path& path, const transport::Features& card) {
  try {
    const hblsim::congestion::Choice law(path.cc);
    if (!card.internal_ports) law.require_hardware_law();
    // Making one checks a library and its settings.
    if (law.make({100, path.mtu}) == nullptr) path.cc.clear();
  } catch (const std::invalid_argument& error) {
    throw UnsupportedOption(std::string("--cc: ") + error.what());
  }
}

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
  CLI::App app(
      "Measures RDMA writes and collectives: with raw WQEs on a Gaudi, and with standard verbs on "
      "next. Start one "
      "process for each card.",
      "hbl_perf");
  app.set_version_flag("--version", "hbl_perf " HBLSIM_VERSION);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  app.failure_message(explain);

  std::array<Options, kCommands.size()> candidates;
  Options chosen;
  for (std::size_t i = 0; i < kCommands.size(); ++i) {
    const Command& command = kCommands[i];
    Options& options = candidates[i];
    options = {command.test, command.size, command.iterations};
    options.collective = command.collective;
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    add_common(*parser, options);
    (command.test == Test::kCollective ? add_collective_options : add_write_options)(*parser,
                                                                                     options);
    parser->callback([&chosen, &options, parser] {
      if (parser->count("--card") == 0) options.card = options.placement.rank;
      options.memory_given = parser->count("--memory") != 0;
      options.mtu_given = parser->count("--mtu") != 0;
      validate(options);
      chosen = options;
    });
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  return chosen;
}

void fit_to_card(Options& options, const transport::Features& card) {
  const std::string name = "hbl_" + std::to_string(options.card);
  if (!options.memory_given) options.memory = card.device_memory ? Memory::kDevice : Memory::kHost;
  if (!options.mtu_given) options.path.mtu = card.max_mtu;
  if (options.memory == Memory::kDevice && !card.device_memory) {
    throw UnsupportedOption("--memory device: " + name +
                            " has only standard verbs, which reach host memory; use host or huge");
  }
  if (!options.path.cc.empty()) fit_law(options.path, card);
  if (options.path.mtu > card.max_mtu) {
    throw UnsupportedOption("--mtu " + std::to_string(options.path.mtu) + ": " + name +
                            " has only standard verbs, whose largest MTU is " +
                            std::to_string(card.max_mtu));
  }
}

Settings shared_settings(const Options& options) {
  const bool together = options.test == Test::kCollective;
  const auto number = [](auto choice) { return static_cast<std::uint64_t>(choice); };
  return {
      {number(options.test), options.size, options.iterations, options.seed, options.qps,
       options.ports, options.check, options.path.mtu, together ? number(options.memory) : 0,
       number(options.collective), number(options.algorithm), number(options.type), options.serial,
       options.last_size, options.size_factor, std::hash<std::string>{}(options.path.cc)},
      std::string("the test, or in --ranks, --size, --iters, --seed, ") +
          (together ? "--memory, --type, --algorithm, --serial" : "--qps, --ports") +
          ", --check, --cc or --mtu"};
}

}  // namespace hbl::perf
