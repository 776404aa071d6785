#include "provider/next/rings.h"

namespace hblsim::provider::next {

std::uint8_t copy_sges(const ibv_sge* list, std::size_t count, hw::Sges& to) {
  if (count > to.size()) {
    throw Error{EINVAL, "num_sge must be 0 to " + std::to_string(to.size())};
  }
  for (std::size_t i = 0; i < count; ++i) to[i] = {list[i].addr, list[i].length, list[i].lkey};
  return static_cast<std::uint8_t>(count);
}

void ReceiveRing::post(ibv_recv_wr*& request) {
  post_list(*this, request, [this](const ibv_recv_wr& one) {
    hw::ReceiveWqe wqe{one.wr_id};
    wqe.sge_count = copy_sges(one.sg_list, one.num_sge, wqe.sges);
    append(wqe);
  });
}

void TagList::post(ibv_ops_wr*& request) {
  post_list(*this, request, [this](ibv_ops_wr& one) { post_one(one); });
}

void TagList::post_one(ibv_ops_wr& request) {
  if (request.opcode > IBV_WR_TAG_SYNC ||
      (request.flags & ~(IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC)) != 0) {
    throw Error{EINVAL, "the opcode or a flag is unknown"};
  }
  require_room();
  hw::TagOp op{.opcode = static_cast<hw::TagOp::Opcode>(request.opcode),
               .flags = static_cast<std::uint8_t>(request.flags),
               .wr_id = request.wr_id,
               .unexpected_count = request.tm.unexpected_cnt + hidden_};
  if (request.opcode == IBV_WR_TAG_ADD) {
    if (live_.size() == max_tags_) {
      throw Error{ENOMEM, "the list has its " + std::to_string(max_tags_) + " tags"};
    }
    op.sge_count = copy_sges(request.tm.add.sg_list, request.tm.add.num_sge, op.sges);
    op.receive_wr_id = request.tm.add.recv_wr_id;
    op.tag = request.tm.add.tag;
    op.mask = request.tm.add.mask;
    // Handles return late, so that deleting an entry that has matched cannot remove another.
    while (!live_.insert(next_handle_).second) ++next_handle_;
    op.handle = request.tm.handle = next_handle_++;
  } else if (request.opcode == IBV_WR_TAG_DEL) {
    // One way or the other, the entry is gone before the card reaches any later operation.
    op.handle = request.tm.handle;
    release(op.handle);
  }
  append(op);
}

bool retire(Context& context, const hw::Cqe& entry) {
  if (entry.source == hw::Source::kSendRing) {
    const auto found = context.send_rings.find(entry.qpn);
    return found != context.send_rings.end() && found->second->retire_through(entry.index);
  }
  if (entry.source == hw::Source::kNothing) return true;

  const auto found = context.receive_rings.find(entry.receive_queue);
  if (found == context.receive_rings.end()) return false;
  ReceiveRing& ring = *found->second;
  if (entry.source == hw::Source::kReceiveRing) return ring.retire(1);
  if (!ring.tags) return false;
  if (entry.source == hw::Source::kTagOpRing) return ring.tags->retire_through(entry.index);
  ring.tags->release(entry.index);
  return true;
}

}  // namespace hblsim::provider::next
