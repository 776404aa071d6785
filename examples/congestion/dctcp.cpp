// A law of one's own: DCTCP's window, which shrinks by the share of packets that were marked.
//   c++ -std=c++20 -shared -fPIC -I PREFIX/include/hblsim dctcp.cpp -o dctcp.so
// Then give cc=dctcp.so in a traffic file, or --cc dctcp.so to hbl_perf.
#include <algorithm>

#include "congestion/law.h"

using namespace hblsim::congestion;

class Dctcp : public Law {
 public:
  Dctcp(const Path& /*path*/, const Setting& setting) { setting("gain", gain_, 0.001, 1); }

  // A Gaudi reports about once in a round trip.
  void update(const Sample& sample) override {
    const double marked = std::min(sample.ecn_marks / std::max<double>(sample.packets, 1), 1.0);
    alpha_ += gain_ * (marked - alpha_);
    window_ = std::clamp(marked > 0 ? window_ * (1 - alpha_ / 2) : window_ + 1, 1.0, 256.0);
  }
  Limit limit() const override { return {.window_packets = window_}; }

 private:
  double gain_ = 1.0 / 16;
  double alpha_ = 1;
  double window_ = 10;
};

HBLSIM_CONGESTION_LAW(Dctcp)
