// Puts RTL in place of a card's engines, under a scoreboard.
//
//   rtl::Harness harness({"all"}, params, log);
//   harness.install(card);
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "rtl_model/plugin/abi.h"
#include "sim/config/card_params.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"

namespace hblsim {
class Card;
}

namespace hblsim::rtl {

struct Device;
class Instance;
class Places;
class Socket;

inline constexpr std::array<std::string_view, 4> kBlocks{"qp_context", "wqe_fetch", "mmu",
                                                         "cq_writer"};

// Where a block is while it is exercised alone.
inline constexpr PortId kAlone{0, ~0U};

// By the name of a point of coverage.
using Hits = std::map<std::string, std::uint64_t, std::less<>>;

// The first transaction in which a block differed from the model's rules.
struct Mismatch {
  Time at;
  PortId where;
  std::string block;
  std::string transaction;
  std::string field;
  std::string expected;
  std::string actual;

  // Several lines, without a final newline.
  std::string text() const;
};

// Looks at one instance. It is destroyed just before the instance is.
class Watcher {
 public:
  virtual ~Watcher() = default;
  enum class Phase : std::uint8_t {
    kBeforeEdge,  // the clock is low, and the ports hold what the coming edge will take
    kAfterEdge,
    kGated,  // the clock is low, and stays so for now
  };
  virtual void settled(Time /*at*/, Phase /*phase*/) {}
};

// What the chosen blocks' ports say of them.
struct Abilities {
  bool has_gaudi3_logic = false;      // all can serve Gaudi3, and some differ for it
  std::optional<bool> legacy_checks;  // whether those in wqe_fetch are hblsim 0.1's, if it is RTL
  bool only_writes = false;           // there is a whole port
};

class Harness {
 public:
  // Each of `specs` is a list between commas of "all", BLOCK, BLOCK=FILE.so,
  // port[@CARDS][=FILE.so] and partner@CARD:PORT=FILE.so; a later item wins.
  // Throws std::invalid_argument for a bad name, a plug-in that breaks the port contract, or a chip
  // that the RTL does not cover. It must live for as long as the simulation runs.
  // With `coverage_folder`, the built-in blocks are those of the coverage build there.
  Harness(const std::vector<std::string>& specs, const CardParams& params, Log& log,
          const std::string& coverage_folder = {});
  ~Harness();
  Harness(const Harness&) = delete;
  Harness& operator=(const Harness&) = delete;

  // Before the card has done any work. A block is instantiated when its port first needs it, and
  // anew after Card::reset().
  void install(Card& card);
  // Throws std::invalid_argument if an item names a card beyond the first `count`.
  void check_cards(std::size_t count) const;

  // Called at the first mismatch, after which all RTL stands still. By default it throws
  // std::runtime_error with the text, out of the simulation, which cannot then go on.
  std::function<void(const Mismatch&)> on_mismatch;
  const std::optional<Mismatch>& mismatch() const { return mismatch_; }

  // Resets one more instance of `block` and makes `requests` random requests of it, with every
  // field across its whole width. It runs the simulation, which must have nothing else left to do.
  // Returns each of the block's points, or nothing if the harness does not replace the block.
  Hits exercise(std::string_view block, std::uint64_t requests, const CardParams& params);

  // Back-pressure: if set, it is asked each cycle for each channel, and true holds that channel up.
  // Setting it also makes some readies wait for their valid, and clocks idle blocks now and then.
  std::function<bool()> stall;
  // Sets `stall` to say true in this share of cycles, as `seed` decides.
  void set_back_pressure(double share);
  double back_pressure() const { return back_pressure_; }

  // Whether a block starts in a random state, and gets random bits on inputs that mean nothing.
  bool randomise = true;
  std::uint64_t seed = 0;

  // Each is asked for a watcher for each new instance, and may return null.
  using Watch = std::function<std::unique_ptr<Watcher>(PortId, std::string_view block, Instance&)>;
  std::vector<Watch> watches;

  bool replaces(std::string_view block) const;
  Abilities abilities() const;
  // Clock cycles simulated so far, over all instances.
  std::uint64_t cycles() const { return cycles_; }

 private:
  friend class Adapter;
  friend class Design;

  void fit(Card& card, std::vector<std::unique_ptr<Socket>>& sockets);
  std::shared_ptr<Device> make_device(PortId where, std::string_view block,
                                      const hblsim_rtl_plugin& plugin);
  // The first block that lacks the ports for Gaudi3.
  std::optional<std::string_view> only_for_gaudi2() const;

  std::unique_ptr<Places> places_;
  std::array<const hblsim_rtl_plugin*, kBlocks.size()> plugins_{};
  double back_pressure_ = 0;
  std::vector<std::shared_ptr<Device>> watched_;  // a watch may still refer to their instances
  std::vector<std::vector<std::unique_ptr<Socket>>> sockets_;  // of each card
  std::vector<std::shared_ptr<void>> reset_hooks_;
  std::optional<Mismatch> mismatch_;
  std::uint64_t cycles_ = 0;
};

}  // namespace hblsim::rtl
