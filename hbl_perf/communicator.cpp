#include "hbl_perf/communicator.h"

#include "formats/field.h"
#include "hbl_perf/elements.h"

namespace hbl::perf {
namespace {

using collectives::Step;
using collectives::Transfer;
using hblsim::formats::Field;
using hblsim::formats::get;
using hblsim::formats::place;

// A write's tag names its step.
constexpr Field kIndex{0, 28};
constexpr Field kStream{28, 2};
constexpr Field kRun{30, 2};

}  // namespace

Communicator::Communicator(const Options& options, const transport::Device& card, Ranks& ranks,
                           Mesh& mesh, std::uint64_t buffer_bytes, std::uint64_t inbox_bytes)
    : type_(options.type),
      card_(card),
      rank_(ranks.self()),
      mesh_(mesh),
      buffer_(card.make_buffer(options.memory, buffer_bytes)),
      inbox_(options.memory != Memory::kDevice && reduces(options.collective)
                 ? card.make_buffer(options.memory, inbox_bytes)
                 : nullptr),
      peers_(ranks.gather(Peer{buffer_->for_peer(), (inbox_ ? inbox_ : buffer_)->for_peer()})) {
  for (const auto& link : mesh.links()) {
    link->on_received = [this](std::uint32_t tag) { tags_.push_back(tag); };
    link->on_completed = [this, &qp = *link, &posted = posted_[link.get()]] {
      for (; !posted.empty() && posted.front().count <= qp.completed(); posted.pop_front()) {
        acknowledged_.push_back(posted.front().step);
      }
    };
  }
}

Communicator::~Communicator() {
  for (const auto& link : mesh_.links()) {
    link->on_received = nullptr;
    link->on_completed = nullptr;
  }
}

void Communicator::run(const collectives::Schedule& schedule) {
  ++runs_;
  collectives::Progress progress(schedule, rank_);
  for (progress.advance(*this); !progress.finished(); progress.advance(*this)) {
    card_.wait("another rank", [&] {
      mesh_.poll_ports();
      return report_completions(progress);
    });
  }
}

bool Communicator::report_completions(collectives::Progress& progress) {
  const std::size_t arrivals = std::erase_if(tags_, [&](std::uint32_t tag) {
    if (get(tag, kRun) != (runs_ & kRun.mask())) return false;
    const auto stream = static_cast<unsigned>(get(tag, kStream));
    const std::uint64_t oldest = progress.arrived_steps(stream);
    progress.note_arrived({stream, oldest + ((get(tag, kIndex) - oldest) & kIndex.mask())});
    return true;
  });
  const bool any = arrivals != 0 || !acknowledged_.empty();
  for (const Step step : acknowledged_) progress.note_acknowledged(step);
  acknowledged_.clear();
  return any;
}

void Communicator::send(Step step, const Transfer& transfer) {
  const bool to_inbox = transfer.add && inbox_;
  const bool nic_adds = transfer.add && !inbox_;
  const transport::RemoteBuffer& target =
      to_inbox ? peers_[transfer.peer].inbox : peers_[transfer.peer].buffer;
  const auto tag = static_cast<std::uint32_t>(place(kIndex, step.index) |
                                              place(kStream, step.stream) | place(kRun, runs_));
  const std::vector<transport::QueuePair*>& links = mesh_.links_to(transfer.peer);
  const unsigned pieces = collectives::count_pieces(transfer.bytes, links.size());
  for (unsigned i = 0; i < pieces; ++i) {
    transport::QueuePair& qp = *links[(step.index * pieces + i) % links.size()];
    const collectives::Range piece = collectives::piece_of(transfer.bytes, i, pieces);
    qp.post({.local = buffer_->address() + transfer.from + piece.offset,
             .remote = target.address + (to_inbox ? transfer.inbox : transfer.to) + piece.offset,
             .size = static_cast<std::uint32_t>(piece.bytes),
             .local_cqe = transfer.last,
             .remote_cqe = transfer.last,
             .tag = tag,
             .add_fp32 = nic_adds && type_ == Type::kFp32,
             .add_bf16 = nic_adds && type_ == Type::kBf16},
            buffer_->keys_to(target));
    if (!transfer.last) continue;
    posted_[&qp].push_back({qp.posted(), step});
    qp.ring();
  }
}

void Communicator::take(const Transfer& received) {
  if (!received.add || !inbox_) return;
  add(type_, buffer_->host().subspan(received.to, received.bytes),
      inbox_->host().subspan(received.inbox, received.bytes));
}

}  // namespace hbl::perf
