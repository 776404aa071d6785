// The targets whose input is a text file: a valid one, with some edits. What the parser accepts is
// then run, since a value that it should have refused shows only there.
#include <fmt/ranges.h>

#include <set>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/settings.h"
#include "sim/config/text.h"
#include "sim/fabric/topology.h"
#include "testbench/stress/generate.h"
#include "testbench/traffic/traffic.h"
#include "tests/fuzz/child.h"
#include "tests/fuzz/targets.h"
#include "tests/support/command.h"

namespace hblsim::fuzz {
namespace {

using formats::regs::kPorts;

const test::Scratch& scratch() {
  static const test::Scratch only;
  return only;
}

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

std::string choose_number(Choices& choices) {
  if (choices.rarely()) {
    return choices.pick({"nan", "inf", "-1", "-0", "1e999", "1e-999", "0.5", "0x", "1_", "1,5"});
  }
  std::string digits = std::to_string(choices.number());
  if (choices.below(4) != 3) return digits;
  return digits +
         choices.pick({"ps", "us", "s", "h", "KiB", "G", "GBps", "%", "e3", ".5", "\u03BCs"});
}

// The run of `letters` at or after `at`.
std::pair<std::size_t, std::size_t> span_of(const std::string& text, std::size_t at,
                                            const char* letters) {
  const std::size_t inside = std::min(text.find_first_of(letters, at), text.size());
  const std::size_t start = inside == 0 ? 0 : text.find_last_not_of(letters, inside - 1) + 1;
  return {start, std::min(text.find_first_not_of(letters, inside), text.size()) - start};
}

std::pair<std::size_t, std::size_t> line_at(const std::string& text, std::size_t at) {
  const std::size_t start = at == 0 ? 0 : text.rfind('\n', at - 1) + 1;
  return {start, std::min(text.find('\n', at), text.size() - 1) + 1 - start};
}

void edit(std::string& text, Choices& choices) {
  constexpr const char* kWordLetters = "abcdefghijklmnopqrstuvwxyz_-0123456789";
  const auto place = [&] { return choices.below(std::min<std::size_t>(text.size(), 65536)); };
  const auto part = [&](std::pair<std::size_t, std::size_t> span) {
    return text.substr(span.first, span.second);
  };
  const auto replace = [&](std::pair<std::size_t, std::size_t> span, const std::string& with) {
    text.replace(span.first, span.second, with);
  };
  const std::size_t at = place();
  switch (choices.below(10)) {
    case 0:
      return replace(line_at(text, at), "");
    case 1:
      return replace({line_at(text, at).first, 0}, part(line_at(text, place())));
    case 2:
      return replace(span_of(text, at, kWordLetters), part(span_of(text, place(), kWordLetters)));
    case 3:  // one line gains the end of another
      return replace({std::min(text.find('\n', at), text.size()), 0}, [&] {
        const std::string line = part(line_at(text, place()));
        return " " + std::string(trim(line.substr(line.rfind(' ') + 1)));
      }());
    case 4:
      return replace(
          {at, 0},
          choices.pick({"[",  "]",  "[[",     "{",      "}",    "=",          ".",       ",", ":",
                        "-",  "+",  "'",      "\"",     "'''",  "\\",         "\\u0000", "#", " ",
                        "\n", "\r", "\u00A0", "\uFEFF", "\xFF", "2026-01-01", "true"}));
    case 5:
      return choices.spoil({reinterpret_cast<std::uint8_t*>(text.data()), text.size()});
    default:
      return replace(span_of(text, at, "0123456789"), choose_number(choices));
  }
}

std::string edited(std::string text, Choices& choices) {
  for (unsigned left = choices.below(4); left > 0 && !text.empty(); --left) edit(text, choices);
  return text;
}

const ChipFacts& choose_chip(Choices& choices) {
  return *choices.pick({&kGaudi2, &kGaudi3, &kNext});
}

// It may be refused, fail or time out. hblsim itself may not fail.
Tally run_briefly(cli::RunOptions options) {
  static const std::string writes =
      scratch().write("writes", "hblsim-traffic 1\nqp a\nwrite a size=20KiB count=4\n");
  if (!options.traffic) options.traffic = writes;
  options.quiet = true;
  options.timeout = "100us";
  options.report = "/dev/null";
  return tally(in_child([&] {
    return is_taken([&] { require(cli::execute(options) != host::kSimulatorFailed, "it failed"); });
  }));
}

std::string listing(const cli::Settings& settings) {
  std::string text = fmt::format("chip = '{}'\n", settings.chip().name);
  for (const Param& param : settings.table.params()) text += param.key + '=' + param.text() + '\n';
  return text;
}

}  // namespace

Tally config(Input input) {
  Choices choices(input);
  const cli::Settings defaults({.chip = std::string(choose_chip(choices).name)});
  const auto& params = defaults.table.params();
  std::string text = fmt::format("version = 1\nchip = \"{}\"\n", defaults.chip().name);
  for (unsigned left = choices.below(8); left > 0; --left) {
    const Param& param = params[choices.below(params.size())];
    const double value = choices.pick({param.number(), param.min, param.max});
    text += fmt::format(fmt::runtime(choices.pick({"{} = {}\n", "{} = '{}' # why\n"})), param.key,
                        value);
  }
  const cli::ModelOptions model{.configs = {scratch().write("config", edited(text, choices))}};

  std::string read;
  if (!is_taken([&] { read = listing(cli::Settings(model)); })) return tally(false);
  require(listing(cli::Settings({.configs = {scratch().write("again", read)}})) == read,
          "the values do not read back");
  return run_briefly({.model = model});
}

Tally topology(Input input) {
  constexpr std::size_t kMostCardsRun = 8;
  Choices choices(input);
  const ChipFacts& chip = choose_chip(choices);
  const std::string path = scratch().write("topology", edited(R"(version = 1
cards = 3
switch = true
external_ports = [8, "22-23"]
cables = [
  "0:0-2 = 1:0-2",  # in order
  "1:4,9 = 2:0,9",
  '2:5 = 2:5',
]
card.1.module_id = 4
[card.2]
external_ports = "20-23"
)",
                                                              choices));

  Topology read;
  if (!is_taken([&] { read = Topology::read(chip, path); })) return tally(false);
  std::set<std::pair<unsigned, unsigned>> cabled;
  const auto plug = [&](PortId end) {
    require(end.card < read.sites.size() && end.port < kPorts, "a cable ends nowhere");
    require(cabled.emplace(end.card, end.port).second, "a port has two cables");
  };
  for (const Topology::Cable& cable : read.cables) {
    plug(cable.a);
    if (cable.b != cable.a) plug(cable.b);
  }
  if (read.sites.size() > kMostCardsRun) return tally(true);
  return run_briefly({.model = {.chip = std::string(chip.name)}, .topology = path});
}

Tally traffic(Input input) {
  constexpr std::uint64_t kMostBytesRun = 16 << 20;
  Choices choices(input);
  const ChipFacts& chip = choose_chip(choices);
  const std::string text =
      edited(stress::generate(chip, Topology::pair(chip), choices.below(65536)), choices);

  std::uint64_t bytes = 0;
  const bool parsed = is_taken([&] {
    stress::Preamble::parse(text, "traffic");
    for (const auto& buffer : stress::Traffic::parse(text, "traffic", chip).buffers) {
      bytes += buffer.bytes;
    }
  });
  if (!parsed || bytes > kMostBytesRun) return tally(parsed);
  return run_briefly(
      {.model = {.chip = std::string(chip.name)}, .traffic = scratch().write("traffic", text)});
}

}  // namespace hblsim::fuzz
