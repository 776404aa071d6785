#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "sim/gaudi/qp_table.h"
#include "sim/port/cq_backlog.h"

namespace hblsim::gaudi {

// Delivers signals: the sync object first, then the CQE. Once too many CQEs wait, the engines that
// make them must stop.
class Completions : public nic::CqBacklog<Rings> {
 public:
  explicit Completions(QpTable& qps)
      : qps_(qps), port_(qps.port), writer_(port_, qps.seams.cq_writer, qps.rings, cqs_) {}

  void signal(const Signal& signal, std::uint32_t cq, const Completion& completion, Time at);
  void write_sync_object(SyncWrite write, Time at);

  bool congested() const { return backlog_ >= port_.params.cq_writer.backlog_entries; }
  // `resume` is called whenever congested() stops being true.
  void on_relief(std::function<void(Time)> resume) { resumes_.push_back(std::move(resume)); }

  void configure(std::uint32_t cq, const formats::regs::Ring& ring);
  // A 4- or 8-byte store at `offset` in a CQ's register slot arrives now.
  void store(std::uint32_t slot_cq, unsigned offset, std::span<const std::uint8_t> data);

 private:
  void on_taken(std::uint32_t cq, const Completion& completion, std::uint32_t pi, Time at) override;
  void on_full(std::uint32_t cq, std::uint32_t pi, nic::PortServices& port, Time at) override;

  QpTable& qps_;
  nic::PortServices& port_;
  nic::CqRings cqs_;
  nic::CqWriter<Rings> writer_;
  std::map<std::uint32_t, formats::Bytes<8>> registers_;  // those that have been stored to
  std::uint32_t backlog_ = 0;
  std::vector<std::function<void(Time)>> resumes_;
};

}  // namespace hblsim::gaudi
