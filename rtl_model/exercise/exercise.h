// Drives one block alone, under its adapter and scoreboard, with values that no card can give it.
#pragma once

#include <any>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/exercise/points.h"

namespace hblsim::rtl {

class Exercise {
 public:
  Exercise(Harness& harness, std::string_view block, const BlockType& type,
           const hblsim_rtl_plugin& plugin, Device& device, const CardParams& params);

  // A longer run starts as a shorter one does, so a failure can be shrunk.
  Hits run(std::uint64_t requests);

 private:
  void run_from_reset(std::uint64_t requests, bool last);
  void choose_timing();

  Harness& harness_;
  std::string_view block_;
  const BlockType& type_;
  const hblsim_rtl_plugin& plugin_;
  CardParams params_;
  Alone alone_;
  // Apart from the adapter's, so that every design gets the same requests.
  Random random_;
  Points points_;
  std::any before_reset_;
};

}  // namespace hblsim::rtl
