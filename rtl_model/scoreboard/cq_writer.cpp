#include "rtl_model/scoreboard/cq_writer.h"

#include <fmt/core.h>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

namespace cqe = formats::cqe;

std::string in_words(std::uint32_t cq, const Completion& completion) {
  return fmt::format("{} completion of entry {} of qp {}, on CQ {}",
                     completion.requester ? "requester" : "responder", completion.wqe_index,
                     completion.qpn, cq);
}

}  // namespace

void CqScoreboard::taken(gaudi::CqRequest request) {
  if (const auto* consumed = std::get_if<CqConsumed>(&request)) {
    rings_[consumed->cq].ci = consumed->ci;
    return;
  }
  if (const auto* setup = std::get_if<nic::CqSetup>(&request)) {
    rings_[setup->cq] = {{setup->ring}};
    return;
  }
  auto& append = std::get<gaudi::CqAppend>(request);
  nic::CqRing& queue = rings_[append.cq];
  const bool room = !queue.full();
  if (room && queue.enabled()) {
    const auto asid = static_cast<std::uint32_t>(queue.ring.asid);
    writes_.push({append.cq,
                  append.completion,
                  {asid, queue.next_address(cqe::kBytes)},
                  cqe::kBytes,
                  rules_.encode_cqe(append.completion)});
    ++queue.pi;
    Write& index = writes_.push(
        {append.cq, append.completion, {asid, queue.ring.pi_address}, sizeof queue.pi});
    formats::set(index.data, {0, 32}, queue.pi);
  }
  answers_.push({std::move(append), room, queue.pi});
}

gaudi::CqAppend CqScoreboard::check_answer(bool taken, std::uint32_t pi) {
  expect_due("rsp_valid_o", !answers_.empty());
  expect("rsp_taken_o", answers_.front().taken ? 1 : 0, taken ? 1 : 0);
  expect("rsp_pi_o", answers_.front().pi, pi);
  return answers_.pop().request;
}

CqScoreboard::Write CqScoreboard::check_write(VirtualAddress to, std::size_t bytes,
                                              std::span<const std::uint8_t> data) {
  expect_due("write_valid_o", !writes_.empty());
  const Write& owed = writes_.front();
  expect("write_bytes_o", owed.bytes, bytes);
  expect("write_asid_o", owed.to.asid, to.asid);
  expect("write_address_o", owed.to.address, to.address);
  if (bytes == cqe::kBytes) {
    expect_bytes("write_data_o", owed.data, data,
                 {{"QPN", cqe::kQpn},
                  {"requester", cqe::kRequester},
                  {"valid", cqe::kValid},
                  {"WQE index", cqe::kWqeIndex},
                  {"tag", cqe::kTag},
                  {"data", cqe::kData}});
  } else {
    expect_bytes("write_data_o", std::span(owed.data).first(bytes), data, {{"PI", {0, 32}}});
  }
  return writes_.pop();
}

std::string CqScoreboard::transaction() const {
  if (!writes_.empty()) return in_words(writes_.front().cq, writes_.front().completion);
  if (answers_.empty()) return {};
  return in_words(answers_.front().request.cq, answers_.front().request.completion);
}

}  // namespace hblsim::rtl
