// One wave file for a run, with the signals of the model's engines and of the RTL.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rtl_model/harness.h"

namespace hblsim::rtl {

class ModelSignals;
class WaveFile;

struct WaveFilter {
  static constexpr std::array<std::string_view, 15> kBlocks{
      "doorbell_fifo", "patcher", "qp_context", "scheduler",   "wqe_fetch", "tx",   "mac",    "rx",
      "retire",        "mmu",     "cq_writer",  "event_queue", "pcie",      "port", "partner"};

  // Each throws std::invalid_argument.
  void parse_window(std::string_view text);  // FROM..TO, where either may be left out
  void parse_blocks(std::string_view text);  // names between commas

  // With no window, it is from the first doorbell to just after the last thing on a card's edge.
  struct Window {
    Time from{0};
    Time to = kNever;
  };
  std::optional<Window> window;
  std::vector<unsigned> cards;           // empty for all
  std::vector<std::string_view> blocks;  // empty for all
};

class Waves {
 public:
  // It must live for as long as the simulation runs. Throws if the file cannot be written.
  Waves(const std::filesystem::path& path, WaveFilter filter, const CardParams& params,
        Probes& probes);
  ~Waves();

  void watch(Card& card);
  // Before the harness has made any instance.
  void watch(Harness& harness);

  // Finishes the file, and throws if that fails. A run that was cut short should keep all
  // `to_the_present`, as the destructor does.
  void close(bool to_the_present = false);

  // For the sources of signals.
  bool wants(unsigned card, std::string_view block) const;
  bool covers(Time at) const { return at >= window_.from && at <= window_.to; }
  Time start() const { return window_.from; }
  void note_doorbell(Time at);
  void note_activity(Time at);
  // Also lets the file write what is safely in the past.
  WaveFile& file();
  // Declarations go between the two. The host link has no port.
  void enter_block(unsigned card, std::optional<unsigned> port, std::string_view block);
  void leave_block(std::optional<unsigned> port);

 private:
  Time end() const;

  WaveFilter filter_;
  WaveFilter::Window window_;
  Time period_;
  Time last_activity_{0};
  std::unique_ptr<WaveFile> file_;
  std::unique_ptr<ModelSignals> model_;
};

}  // namespace hblsim::rtl
