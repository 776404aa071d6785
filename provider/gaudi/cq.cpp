#include "provider/gaudi/cq.h"

#include <rdma/ib_user_ioctl_cmds.h>

#include <algorithm>
#include <bit>
#include <climits>

#include "provider/common/error.h"
#include "provider/gaudi/standard/path.h"

namespace hblsim::provider {
namespace {

// The driver gives no ring fewer.
constexpr int kMinEntries = 4;

int round_up(int entries) {
  if (entries < 0 || entries > INT_MAX / 2) {
    throw Error{EINVAL, "cqe " + std::to_string(entries) + " is outside 0..max_cqe"};
  }
  return entries == 0 ? 0 : static_cast<int>(std::bit_ceil(static_cast<unsigned>(entries)));
}

}  // namespace

Cq::Ring::Ring(const Kernel& kernel, const hbl::CreateCqReply& from)
    : reply(from),
      entries(kernel, from.mem_handle, from.cq_size),
      producer_index(kernel, from.pi_handle),
      registers(kernel, from.regs_handle) {}

Cq::Cq(const Context& owner, int wanted_entries, ibv_comp_channel* completion_channel, int vector,
       const hbldv_cq_attr* direct)
    : ibv_cq{.context = owner.verbs(),
             .channel = completion_channel,
             .cqe = round_up(wanted_entries),
             .mutex = PTHREAD_MUTEX_INITIALIZER,
             .cond = PTHREAD_COND_INITIALIZER},
      object_(create(owner, vector, direct)) {
  handle = object_.handle();
  if (direct != nullptr) {
    direct_type_ = direct->cq_type;
    rings_.emplace_back(owner.kernel(), replies_.front());
    return;
  }
  if (owner.standard() != nullptr) completions_.emplace(owner.standard()->generation());
  for (unsigned port = 1; port + 1 < replies_.size(); ++port) {
    if ((owner.grant().ports_mask >> port & 1) == 0) continue;
    const Ring& ring = rings_.emplace_back(owner.kernel(), replies_[port + 1]);
    if (!completions_) continue;
    completions_->add_port(port, {ring.entries.data(), ring.producer_index.data(),
                                  ring.registers.data() + ring.reply.regs_offset, ring.reply.cq_num,
                                  static_cast<std::uint32_t>(cqe)});
  }
}

KernelObject Cq::create(const Context& owner, int vector, const hbldv_cq_attr* direct) {
  hbl::CreateCqRequest request{.flags = hbl::kCqNative};
  if (direct != nullptr) request = {direct->port_num, static_cast<hbl::CqType>(direct->cq_type)};
  replies_.resize(direct != nullptr ? 1 : 1 + std::bit_width(owner.grant().ports_mask));

  int granted = 0;
  Command command(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
  command.in(UVERBS_ATTR_CREATE_CQ_CQE, cqe)
      .in(UVERBS_ATTR_CREATE_CQ_USER_HANDLE,
          reinterpret_cast<std::uintptr_t>(static_cast<ibv_cq*>(this)))
      .in(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, vector)
      .handle(UVERBS_ATTR_CREATE_CQ_EVENT_FD, context->async_fd)
      .out(UVERBS_ATTR_CREATE_CQ_RESP_CQE, granted)
      .in(UVERBS_ATTR_UHW_IN, request)
      .out_bytes(UVERBS_ATTR_UHW_OUT, replies_.data(), replies_.size() * sizeof replies_[0]);
  if (channel != nullptr) command.handle(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, channel->fd);
  const std::uint32_t created = command.create(owner.kernel().fd, UVERBS_ATTR_CREATE_CQ_HANDLE);
  // For a CQ on all ports the driver leaves the count at 0.
  cqe = granted != 0 ? granted : std::max(cqe, kMinEntries);
  return {owner.kernel(), UVERBS_OBJECT_CQ, created};
}

hbldv_query_cq_attr Cq::describe() {
  if (!direct_type_) return {.ibvcq = this};
  const Ring& ring = rings_.front();
  return {this,
          ring.entries.data(),
          ring.producer_index.data(),
          ring.registers.data(),
          ring.reply.cq_size,
          ring.reply.cq_num,
          ring.reply.regs_offset,
          *direct_type_};
}

}  // namespace hblsim::provider
