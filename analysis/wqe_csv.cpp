#include "analysis/wqe_csv.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <string>

namespace hblsim {
namespace {

constexpr int kSchema = 1;

// The patcher's columns come last, so that the others keep their places.
constexpr auto kColumnStages = [] {
  std::array<std::size_t, kStages> stages{};
  std::iota(stages.begin(), stages.end(), 0);
  std::rotate(stages.begin() + kPatcherStage, stages.begin() + kPatcherStage + 1, stages.end());
  return stages;
}();

}  // namespace

WqeCsv::WqeCsv(const std::filesystem::path& path) : file_(path) {
  std::string header =
      "schema,card,port,qp,index,peer_card,peer_port,peer_qp,operation,bytes,packets,"
      "resent_packets,signalled,start_ps,total_ps";
  for (const std::size_t stage : kColumnStages) {
    header += fmt::format(",{0}_service_ps,{0}_waiting_ps", kStageNames[stage]);
  }
  file_.write(header + '\n');
}

void WqeCsv::take(const WqeRecord& wqe) {
  const auto& peer = wqe.responder;
  std::string row = fmt::format(
      "{},{},{},{},{},{},{},{},{},{},{:d},{},{}", kSchema, wqe.port.card, wqe.port.port, wqe.qpn,
      wqe.index, peer ? fmt::format("{},{},{}", peer->port.card, peer->port.port, peer->qpn) : ",,",
      wqe.operation, wqe.bytes, wqe.packets, wqe.resent_packets, wqe.signalled, wqe.start.count(),
      wqe.total().count());
  for (const std::size_t column : kColumnStages) {
    const StageTime& stage = wqe.stages[column];
    fmt::format_to(std::back_inserter(row), ",{},{}", stage.service.count(), stage.waiting.count());
  }
  file_.write(row + '\n');
}

}  // namespace hblsim
