#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "waves/wave_file.h"
#include "waves/waves.h"

namespace hblsim::rtl {

// Copies an instance's own trace, which is VCD text, into the run's file.
class RtlSignals : public Watcher {
 public:
  RtlSignals(Waves& waves, PortId where, std::string_view block, Instance& instance)
      : waves_(waves), where_(where), block_(block), instance_(instance) {}

  void settled(Time at, Phase phase) override;

 private:
  struct Variable {
    WaveFile::Signal signal = 0;
    unsigned width = 0;
  };

  // Takes the header off `text`.
  void declare(std::string_view& text);
  void copy_changes(std::string_view text, Time at);

  Waves& waves_;
  PortId where_;
  std::string_view block_;
  Instance& instance_;
  bool declared_ = false;
  std::unordered_map<std::string, Variable> variables_;  // by VCD code
};

}  // namespace hblsim::rtl
