// Which ports of which cards --rtl gives to whole designs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "rtl_model/harness.h"
#include "rtl_model/plugin/port_adapter.h"

namespace hblsim::rtl {

class Places {
 public:
  // Takes port[@CARDS][=FILE.so] or partner@CARD:PORT=FILE.so, and returns false for anything else.
  // Throws std::invalid_argument.
  bool add(std::string_view item, const ChipFacts& chip);
  // Throws std::invalid_argument if an item names a card beyond the run's.
  void check_cards(std::size_t count) const;

  bool has_port() const { return everywhere_ || !ports_.empty(); }
  bool has_port_everywhere() const { return everywhere_.has_value(); }
  bool has_our_port() const { return has_ours_; }
  bool has_partner() const { return !partners_.empty(); }

  void install(Harness& harness, Card& card, std::vector<std::unique_ptr<Socket>>& sockets) const;

 private:
  struct Port {
    const hblsim_rtl_plugin* plugin;
    const hblsim_port_adapter* adapter;
  };

  static Port load_port(const std::string& path);

  bool has_ours_ = false;
  std::optional<Port> everywhere_;
  std::map<unsigned, Port> ports_;  // by card
  std::map<std::pair<unsigned, unsigned>, const hblsim_rtl_plugin*> partners_;
};

}  // namespace hblsim::rtl
