#include "cli/rtl.h"
#include "cli/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <fstream>

#include "cli/launch.h"
#include "cli/messages.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "waves/wave_file.h"

namespace hblsim::cli {
namespace {

rtl::WaveFilter parse_filter(const RtlOptions& options, std::size_t cards) {
  rtl::WaveFilter filter;
  const auto parse = [&](const char* flag, const std::optional<std::string>& text, auto take) {
    if (!text) return;
    if (!options.waves) throw std::invalid_argument(fmt::format("{} needs --waves", flag));
    blame(flag, [&] { take(*text); });
  };
  parse("--waves-window", options.window, [&](const auto& text) { filter.parse_window(text); });
  parse("--waves-blocks", options.blocks, [&](const auto& text) { filter.parse_blocks(text); });
  parse("--waves-cards", options.cards,
        [&](const auto& text) { filter.cards = parse_indices("card", text, cards); });
  return filter;
}

std::string coverage_folder(const RtlOptions& options) {
  return options.coverage ? own_libraries().string() : "";
}

// This process' command line, with waves of the last microseconds in place of any that it had.
std::string command_with_waves(const rtl::Mismatch& mismatch, std::size_t program_words) {
  Words words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);

  const auto ns = std::chrono::duration_cast<std::chrono::nanoseconds>(mismatch.at).count();
  std::string command;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with("--waves") && i + program_words < words.size()) {
      if (words[i].find('=') == std::string::npos) ++i;
      continue;
    }
    command += (i == 0 ? "" : " ") + for_shell(words[i]);
    if (i != 1) continue;
    command += fmt::format(" --waves mismatch.fst --waves-window {}ns..{}ns --waves-cards {}",
                           std::max<std::int64_t>(ns - 5000, 0), ns + 10, mismatch.where.card);
  }
  return command;
}

}  // namespace

RtlRun::RtlRun(const RtlOptions& options, const CardParams& params, Log& log, Cluster& cluster)
    : options_(options),
      params_(params),
      log_(log),
      cluster_(cluster),
      filter_(parse_filter(options, cluster.sites().size())),
      harness_(blame("--rtl", [&] {
        return rtl::Harness(options.specs, params, log, coverage_folder(options));
      })) {
  blame("--rtl", [&] { harness_.check_cards(cluster.sites().size()); });
  if (options.waves) blame("--waves", [&] { rtl::WaveFile::check_name(*options.waves); });
  if (options.coverage) {
    if (options.specs.empty()) throw std::invalid_argument("--rtl-coverage needs --rtl");
    blame("--rtl-coverage", [&] { rtl::Coverage().add(*options.coverage); });
    coverage_.watch(harness_);
  }
  for (const Site& site : cluster.sites()) harness_.install(cluster.card(site.card));
}

void RtlRun::open_waves(Probes& probes) {
  if (!options_.waves) return;
  blame("--waves", [&] { waves_.emplace(*options_.waves, filter_, params_, probes); });
  for (const Site& site : cluster_.sites()) waves_->watch(cluster_.card(site.card));
  waves_->watch(harness_);
}

void RtlRun::watch_over(const std::function<void()>& simulation, std::size_t program_words) {
  try {
    simulation();
  } catch (const std::exception&) {
    if (!harness_.mismatch()) throw;
  }
  if (!harness_.mismatch()) return;
  log_.flush();
  fmt::print(stderr, "hblsim: {}\nhblsim: to see it in waves, run:\n  {}\n",
             harness_.mismatch()->text(), command_with_waves(*harness_.mismatch(), program_words));
}

void RtlRun::close(Ending& ending) {
  if (filter_.window && filter_.window->from > now()) {
    note("--waves-window starts after the run's end, at " + format_duration(now()));
  }
  if (waves_) {
    ending.attempt([&] { waves_->close(/*to_the_present=*/harness_.mismatch().has_value()); });
  }
  if (!options_.coverage) return;
  ending.attempt([&] {
    coverage_.collect();
    coverage_.add_to(*options_.coverage);
  });
}

rtl::Abilities abilities_of(const RtlOptions& options) {
  Log unused;
  return blame("--rtl", [&] {
    return rtl::Harness(options.specs, CardParams(kGaudi2), unused).abilities();
  });
}

void follow_rtl(const RtlOptions& options, CardParams& params) {
  const std::optional<bool> legacy = abilities_of(options).legacy_checks;
  if (!legacy || *legacy == params.legacy_checks || params.chip->chip == Chip::kNext) return;
  params.legacy_checks = *legacy;
  note(*legacy ? "wqe_fetch has no port driver_checks_o, so the checks are those of hblsim 0.1"
               : "wqe_fetch has the driver's checks built in, so nic.legacy_checks is off");
}

std::string coverage_summary(const RtlOptions& options) {
  rtl::Coverage all;
  if (options.coverage) all.add(*options.coverage);
  return all.summary();
}

}  // namespace hblsim::cli
