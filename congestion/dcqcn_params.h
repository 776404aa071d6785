#pragma once

#include <initializer_list>

namespace hblsim::congestion {

struct DcqcnParams {
  // The values below are the paper's, for 40 Gb/s. A faster line gets shorter times, in which it
  // carries the same bytes.
  static DcqcnParams for_line(double gbps) {
    DcqcnParams scaled;
    for (double* time_us : {&scaled.cnp_interval_us, &scaled.alpha_timer_us, &scaled.rate_timer_us,
                            &scaled.byte_counter_us}) {
      *time_us = *time_us * 40 / gbps;
    }
    return scaled;
  }

  // Calls each(key, value, min, max, meaning).
  template <class Each>
  void visit(const Each& each) {
    each("g", g, 1e-6, 1, "weight of the latest period in alpha");
    each("cnp_interval_us", cnp_interval_us, 0, 1e6, "least time between a QP's notifications");
    each("alpha_timer_us", alpha_timer_us, 1, 1e6, "time with no notification that lowers alpha");
    each("rate_timer_us", rate_timer_us, 1, 1e6, "time between increases");
    each("byte_counter_us", byte_counter_us, 1, 1e9,
         "bytes between increases, as time at line rate");
    each("fast_steps", fast_steps, 0, 1000, "increases that only recover the rate before the cut");
    each("additive_step", additive_step, 1e-6, 1, "a later increase, as a share of the line rate");
    each("hyper_step", hyper_step, 1e-6, 1,
         "the same, once timer and bytes are both past recovery");
    each("min_rate", min_rate, 1e-4, 1, "the lowest rate, as a share of the line rate");
  }

  double g = 1.0 / 256;
  double cnp_interval_us = 50;
  double alpha_timer_us = 55;
  double rate_timer_us = 55;
  double byte_counter_us = 2000;  // 10 MB
  double fast_steps = 5;
  double additive_step = 0.001;  // 40 Mb/s
  // These two are our own choice.
  double hyper_step = 0.01;
  double min_rate = 0.001;
};

}  // namespace hblsim::congestion
