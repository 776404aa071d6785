// The latency budget of a whole run, in bounded memory.
#pragma once

#include <array>
#include <cstdint>

#include "analysis/histogram.h"
#include "analysis/wqe_record.h"

namespace hblsim {

class Budget : public WqeSink {
 public:
  class Line {
   public:
    void add(StageTime time) {
      ++count_;
      service_ps_ += time.service.count();
      waiting_ps_ += time.waiting.count();
      totals_.add(time.total());
    }

    std::uint64_t count() const { return count_; }
    double mean_service_ns() const { return mean_ns(service_ps_); }
    double mean_waiting_ns() const { return mean_ns(waiting_ps_); }
    double mean_ns() const { return mean_ns(service_ps_ + waiting_ps_); }
    double percentile_ns(double percent) const { return to_ns(totals_.percentile(percent)); }

   private:
    double mean_ns(long double sum_ps) const {
      return count_ == 0 ? 0 : static_cast<double>(sum_ps / count_ / 1000);
    }

    std::uint64_t count_ = 0;
    long double service_ps_ = 0;
    long double waiting_ps_ = 0;
    Histogram totals_;
  };

  void take(const WqeRecord& wqe) override {
    StageTime sum;
    for (std::size_t i = 0; i < kStages; ++i) {
      stages[i].add(wqe.stages[i]);
      sum.service += wqe.stages[i].service;
      sum.waiting += wqe.stages[i].waiting;
    }
    total.add(sum);
  }

  // Reports name the patcher only if it did something.
  bool shows(std::size_t stage) const {
    return stage != kPatcherStage || stages[stage].mean_ns() != 0;
  }

  std::array<Line, kStages> stages;
  Line total;
};

}  // namespace hblsim
