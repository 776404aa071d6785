#include "rtl_model/scoreboard/cq_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <utility>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

namespace cqe = formats::cqe;
using Write = CqScoreboard::Write;

std::string in_words(std::uint32_t cq, const Completion& completion) {
  return fmt::format("{} completion of entry {} of qp {}, on CQ {}",
                     completion.requester ? "requester" : "responder", completion.wqe_index,
                     completion.qpn, cq);
}

bool lies_in(VirtualAddress to, const Write& write) {
  return to.asid == write.to.asid && to.address - write.to.address < write.bytes;
}

std::uint64_t first_unwritten(const Write& write) {
  return write.to.address + std::countr_one(write.written);
}

bool is_whole(const Write& write) { return write.written == (1U << write.bytes) - 1; }

Write with_beat(Write write, std::size_t offset, std::span<const std::uint8_t> beat) {
  if (offset + beat.size() > write.bytes)
    differ("write_bytes_o", write.bytes - offset, beat.size());
  const std::uint32_t bytes = ((1U << beat.size()) - 1) << offset;
  if ((write.written & bytes) != 0)
    differ("write_address_o", first_unwritten(write), write.to.address + offset);
  write.written |= bytes;
  std::ranges::copy(beat, write.data.begin() + offset);
  return write;
}

}  // namespace

void CqScoreboard::taken(gaudi::CqRequest request, std::uint32_t first_index) {
  if (const auto* consumed = std::get_if<CqConsumed>(&request)) {
    rings_[consumed->cq].ci = consumed->ci;
    return;
  }
  if (const auto* setup = std::get_if<nic::CqSetup>(&request)) {
    rings_[setup->cq] = {{setup->ring, first_index}, first_index};
    ++setups_[setup->cq];
    return;
  }
  auto& append = std::get<gaudi::CqAppend>(request);
  nic::CqRing& ring = rings_[append.cq];
  const bool room = !ring.full();
  if (room && ring.enabled()) {
    owe(append, ring);
    ++ring.pi;
  }
  answers_.push({std::move(append), room, ring.pi});
}

void CqScoreboard::owe(const gaudi::CqAppend& append, const nic::CqRing& ring) {
  const std::uint32_t cq = append.cq;
  const auto asid = static_cast<std::uint32_t>(ring.ring.asid);
  auto debt = std::ranges::find_if(
      debts_, [&](const Debt& each) { return each.index.cq == cq && each.setup == setups_[cq]; });
  if (debt == debts_.end()) {
    debt = debts_.insert(
        debt, Debt{setups_[cq], {cq, {asid, ring.ring.pi_address}, sizeof ring.pi}, ring.pi});
  }
  debt->entries.push({append.completion,
                      {cq,
                       {asid, ring.next_address(cqe::kBytes)},
                       cqe::kBytes,
                       rules_.encode_cqe(append.completion)}});
}

gaudi::CqAppend CqScoreboard::check_answer(bool taken, std::uint32_t pi) {
  answer_blamed_ = true;
  expect_due("rsp_valid_o", !answers_.empty());
  expect("rsp_taken_o", answers_.front().taken ? 1 : 0, taken ? 1 : 0);
  expect("rsp_pi_o", answers_.front().pi, pi);
  answer_blamed_ = false;
  return answers_.pop().request;
}

std::optional<Write> CqScoreboard::take_entry(Debt& debt, std::size_t offset,
                                              std::span<const std::uint8_t> beat) {
  Write& owed = debt.entries[debt.whole].write;
  const Write actual = with_beat(owed, offset, beat);
  expect_bytes("write_data_o", owed.data, actual.data,
               {{"QPN", cqe::kQpn},
                {"requester", cqe::kRequester},
                {"valid", cqe::kValid},
                {"WQE index", cqe::kWqeIndex},
                {"tag", cqe::kTag},
                {"data", cqe::kData}});
  owed.written = actual.written;
  if (!is_whole(owed)) return std::nullopt;
  ++debt.whole;
  return owed;
}

std::optional<Write> CqScoreboard::take_index(Debt& debt, std::size_t offset,
                                              std::span<const std::uint8_t> beat) {
  if (debt.whole == 0) {
    throw Difference{"write_address_o",
                     fmt::format("{:#x}", first_unwritten(debt.entries.front().write)),
                     fmt::format("{:#x}, in the producer index", debt.index.to.address + offset)};
  }
  Write index = with_beat(debt.index, offset, beat);
  if (!is_whole(index)) {
    debt.index = index;
    return std::nullopt;
  }
  const auto pi = formats::get<std::uint32_t>(index.data, {0, 32});
  if (pi - debt.announced_pi - 1 >= debt.whole) {
    differ("write_data_o[31:0] (PI)", static_cast<std::uint32_t>(debt.announced_pi + debt.whole),
           pi);
  }
  for (; debt.announced_pi != pi; ++debt.announced_pi, --debt.whole)
    index.announced.push_back(debt.entries.pop().completion);
  debt.index.written = 0;
  return index;
}

std::optional<Write> CqScoreboard::check_write(VirtualAddress to, std::size_t bytes,
                                               const Data& data) {
  expect_due("write_valid_o", !debts_.empty());
  if (bytes == 0 || bytes > data.size())
    throw Difference{"write_bytes_o", "1 to 16", std::to_string(bytes)};
  const auto beat = std::span(data).first(bytes);

  // Nothing stops two CQs from sharing an address, so each gets its chance.
  std::optional<Difference> refusal;
  std::bitset<formats::regs::kCqs> seen;
  for (auto debt = debts_.begin(); debt != debts_.end(); ++debt) {
    if (seen[debt->index.cq]) continue;
    seen.set(debt->index.cq);
    const Write* const entry =
        debt->whole < debt->entries.size() ? &debt->entries[debt->whole].write : nullptr;
    const bool of_entry = entry != nullptr && lies_in(to, *entry);
    if (!of_entry && !lies_in(to, debt->index)) continue;
    try {
      auto whole = of_entry ? take_entry(*debt, to.address - entry->to.address, beat)
                            : take_index(*debt, to.address - debt->index.to.address, beat);
      blamed_ = nullptr;
      if (debt->entries.empty()) debts_.erase(debt);
      return whole;
    } catch (const Difference& difference) {
      refusal = difference;
      blamed_ = &*debt;
    }
  }
  if (refusal) throw Difference(*refusal);

  const auto in_asid =
      std::ranges::find_if(debts_, [&](const Debt& each) { return each.index.to.asid == to.asid; });
  blamed_ = in_asid != debts_.end() ? &*in_asid : &debts_.front();
  const Debt& oldest = *blamed_;
  const bool index_is_next =
      oldest.whole == oldest.entries.size() || (oldest.whole != 0 && bytes == oldest.index.bytes);
  const Write& likeliest = index_is_next ? oldest.index : oldest.entries[oldest.whole].write;
  expect("write_asid_o", likeliest.to.asid, to.asid);
  differ("write_address_o", first_unwritten(likeliest), to.address);
}

std::string CqScoreboard::transaction() const {
  if (!debts_.empty() && !answer_blamed_) {
    const Debt& debt = blamed_ != nullptr ? *blamed_ : debts_.front();
    return in_words(debt.index.cq,
                    debt.entries[std::min(debt.whole, debt.entries.size() - 1)].completion);
  }
  if (answers_.empty()) return {};
  return in_words(answers_.front().request.cq, answers_.front().request.completion);
}

}  // namespace hblsim::rtl
