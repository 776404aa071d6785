#include "sim/next/receive_queues.h"

#include <utility>

namespace hblsim::next {

void ReceiveQueues::configure(const hw::regs::ReceiveQueueSetup& setup) {
  const auto number = static_cast<std::uint32_t>(setup.number);
  queues_.erase(number);
  if (setup.entries != 0) queues_.emplace(number, ReceiveQueue{setup});
}

void ReceiveQueues::resize(const hw::regs::Resize& resize) {
  ReceiveQueue* const queue = find(static_cast<std::uint32_t>(resize.number));
  if (queue == nullptr || resize.entries < queue->setup.entries) return;
  queue->setup.address = resize.address;
  queue->setup.entries = resize.entries;
}

void ReceiveQueues::set_limit(const hw::regs::ReceiveQueueLimit& limit) {
  if (ReceiveQueue* queue = find(static_cast<std::uint32_t>(limit.number))) {
    queue->limit = static_cast<std::uint32_t>(limit.limit);
  }
}

ReceiveQueue* ReceiveQueues::find(std::uint32_t number) {
  const auto found = queues_.find(number);
  return found == queues_.end() ? nullptr : &found->second;
}

template <class Entry>
void ReceiveQueues::fetch(std::uint64_t address, Time at,
                          std::function<void(const Entry&)> fetched) {
  const auto entry = std::make_shared<Entry>();
  events_port_.card.bus.read(address, {reinterpret_cast<std::uint8_t*>(entry.get()), sizeof(Entry)},
                             at, [this, entry, fetched = std::move(fetched)](Time arrival) {
                               arrivals_.push_in_order([entry, fetched] { fetched(*entry); },
                                                       arrival);
                             });
}

bool ReceiveQueues::doorbell(unsigned user, std::uint32_t number, hw::doorbell::Kind kind,
                             std::uint32_t pi) {
  ReceiveQueue* const queue = find(number);
  if (queue == nullptr || queue->setup.user != user) return false;
  if (kind == hw::doorbell::Kind::kReceive) {
    if (index_distance(queue->ci, pi) > queue->setup.entries) return false;
    queue->pi = pi;
    if (queue->flush) start_flushing(*queue, queue->flush);
    return true;
  }

  const std::uint64_t entries = queue->setup.tag_ops_entries;
  if (index_distance(queue->tag_ops_ci, pi) > entries) return false;
  for (; queue->tag_ops_ci != pi; queue->tag_ops_ci = index_after(queue->tag_ops_ci)) {
    const std::uint32_t index = queue->tag_ops_ci;
    fetch<hw::TagOp>(queue->setup.tag_ops_address + index % entries * sizeof(hw::TagOp), now(),
                     [this, number, index](const hw::TagOp& op) { run_tag_op(number, index, op); });
  }
  return true;
}

void ReceiveQueues::take(ReceiveQueue& queue, Time at,
                         std::function<void(const ReceiveRequest&)> fetched) {
  const hw::regs::ReceiveQueueSetup& setup = queue.setup;
  const auto number = static_cast<std::uint32_t>(setup.number);
  const ReceiveRequest blank{.buffers = {.asid = static_cast<std::uint32_t>(setup.asid)},
                             .cq = static_cast<std::uint32_t>(setup.cq),
                             .cqe = {.opcode = hw::Completed::kReceive,
                                     .source = hw::Source::kReceiveRing,
                                     .index = queue.ci,
                                     .receive_queue = number}};
  fetch<hw::ReceiveWqe>(setup.address + queue.ci % setup.entries * sizeof(hw::ReceiveWqe), at,
                        [blank, fetched = std::move(fetched)](const hw::ReceiveWqe& entry) {
                          ReceiveRequest receive = blank;
                          receive.buffers = Buffers::of(entry, blank.buffers.asid);
                          receive.cqe.wr_id = entry.wr_id;
                          fetched(receive);
                        });
  queue.ci = index_after(queue.ci);
  if (index_distance(queue.ci, queue.pi) < queue.limit) {
    queue.limit = 0;
    events_port_.seams.event_queue.send({formats::eqe::Type::kReceiveQueueLimit, number, 0}, at);
  }
}

void ReceiveQueues::start_flushing(ReceiveQueue& queue,
                                   std::function<void(const ReceiveRequest&)> flush) {
  queue.flush = std::move(flush);
  while (!queue.empty()) take(queue, now(), queue.flush);
}

void ReceiveQueues::run_tag_op(std::uint32_t number, std::uint32_t index, const hw::TagOp& op) {
  using Opcode = hw::TagOp::Opcode;
  ReceiveQueue* const queue = find(number);
  if (queue == nullptr) return;
  TagList& tags = queue->tags;
  if (op.opcode == Opcode::kSync || (op.flags & hw::TagOp::kSync) != 0)
    tags.sync(op.unexpected_count);

  bool done = op.opcode == Opcode::kSync;
  if (op.opcode == Opcode::kDelete) done = tags.remove(op.handle);
  if (op.opcode == Opcode::kAdd && tags.size() < queue->setup.max_tags) {
    tags.add({op.handle, op.tag, op.mask, op.receive_wr_id, Buffers::of(op, queue->setup.asid)});
    done = true;
  }
  if (done && (op.flags & hw::TagOp::kSignaled) == 0) return;

  const hw::Cqe cqe{.wr_id = op.wr_id,
                    .status = done ? hw::Status::kSuccess : hw::Status::kTagError,
                    .opcode = op.opcode == Opcode::kAdd      ? hw::Completed::kTagAdd
                              : op.opcode == Opcode::kDelete ? hw::Completed::kTagDelete
                                                             : hw::Completed::kTagSync,
                    .flags = tags.in_step() ? std::uint8_t{0} : hw::cqe_flag::kSyncRequest,
                    .source = hw::Source::kTagOpRing,
                    .index = index,
                    .receive_queue = number};
  complete(static_cast<std::uint32_t>(queue->setup.cq), cqe);
}

}  // namespace hblsim::next
