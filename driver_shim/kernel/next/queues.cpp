#include "driver_shim/kernel/next/queues.h"

#include <fcntl.h>

#include <bit>

namespace hblsim::kernel::next {

Cq::Cq(Context& context, std::uint32_t completions, const EventTarget& target,
       std::shared_ptr<EventFile> channel)
    : device_(context.device()),
      number_(device_.cqs.take(*this)),
      events_(target.events, target.cookie),
      completion_events_(std::move(channel), target.cookie) {
  constexpr std::uint32_t kFewestEntries = 256;  // so that the spare half covers a doorbell's delay
  check_range("cqe", completions, 1, kMaxCompletions);
  ring_ = context.make_ring(std::max(2 * completions, kFewestEntries), sizeof(hw::Cqe),
                            "the ring of " + Cq::name());
  index_ = context.machine().memory.allocate(sizeof(std::uint32_t));
  index_mmap_ = context.mmaps().add({Mapping::Kind::kIndex, index_.file_offset},
                                    index_.bytes.size(), "the index page of " + Cq::name());
  device_.registers().write(regs::kCqSetup, {number(), context.user(), ring_.memory.bus_address,
                                             ring_.entries, index_.bus_address});
  // Half the ring is spare, since the consumer index reaches the card late.
  set_capacity(is_strict() ? completions : ring_.entries / 2);
}

void Cq::set_capacity(std::uint32_t completions) {
  capacity_ = completions;
  if (is_strict()) device_.registers().write(regs::kCqLimit, {number(), capacity_});
}

abi::ResizeCqReply Cq::resize(Context& context, std::uint32_t completions, std::uint32_t consumed) {
  check_range("cqe", completions, 1, kMaxCompletions);
  device_.registers().write(regs::kQpSelect, {number()});
  abi::ResizeCqReply reply{.first_index = device_.registers().read(regs::kCqStatus).pi};
  if (const auto unread = static_cast<std::uint32_t>(reply.first_index - consumed);
      unread > completions) {
    refuse(EINVAL, "cqe {} is less than the {} completions that {} holds; poll them first",
           completions, unread, name());
  }
  if (2 * completions > ring_.entries) {
    outgrown_.push_back(std::exchange(
        ring_, context.make_ring(2 * completions, sizeof(hw::Cqe), "the ring of " + name())));
    device_.registers().write(regs::kCqResize, {number(), ring_.memory.bus_address, ring_.entries});
    reply.ring = ring_.describe(number());
  }
  set_capacity(completions);
  return reply;
}

Cq::~Cq() { device_.registers().write(regs::kCqSetup, {number()}); }

std::shared_ptr<XrcDomain> XrcDomain::open(Call& call, NextDriver& device, int fd, int flags) {
  device.require(abi::capability::kXrc, "an XRC domain");
  if (fd == -1) return std::make_shared<XrcDomain>(device, std::nullopt);

  std::optional<Inode> inode = call.caller().inode(fd);
  if (!inode) refuse(EBADF, "fd {} must be an open descriptor, or -1 for a private domain", fd);
  for (const auto& [number, domain] : device.xrc_domains.all()) {
    if (!domain->inode_ || domain->inode_->identity != inode->identity) continue;
    if ((flags & O_EXCL) != 0) refuse(EINVAL, "oflags has O_EXCL, but the file has a domain");
    return domain->shared_from_this();
  }
  if ((flags & O_CREAT) == 0) refuse(EAGAIN, "the file has no domain yet; add O_CREAT to oflags");
  return std::make_shared<XrcDomain>(device, std::move(inode));
}

ReceiveQueue::ReceiveQueue(Context& context, const Creation& creation)
    : device_(context.device()),
      number_(device_.receive_queues.take(*this)),
      events_(creation.target.events, creation.target.cookie) {
  setup_ = {.number = number(),
            .user = context.user(),
            .asid = creation.pd.asid(),
            .shared = creation.shared,
            .xrc_domain = creation.xrcd != nullptr ? creation.xrcd->number() : 0,
            .max_tags = creation.max_tags,
            .cq = creation.cq != nullptr ? creation.cq->number() : 0};
  for (Object* used : std::array<Object*, 3>{&creation.pd, creation.cq, creation.xrcd}) {
    if (used != nullptr) uses_.push_back(used->use());
  }
  if (creation.shared) uses_.push_back(device_.srqs.take());
  const std::string own_name = ReceiveQueue::name();
  ring_ = context.make_ring(creation.entries, sizeof(hw::ReceiveWqe), "the ring of " + own_name);
  setup_.address = ring_.memory.bus_address;
  setup_.entries = ring_.entries;
  if (creation.max_tags != 0) {
    tag_ops_ = context.make_ring(creation.max_tag_ops, sizeof(hw::TagOp),
                                 "the tag operation ring of " + own_name);
    setup_.tag_ops_address = tag_ops_.memory.bus_address;
    setup_.tag_ops_entries = tag_ops_.entries;
  }
  restart();
}

ReceiveQueue::~ReceiveQueue() { device_.registers().write(regs::kReceiveQueueSetup, {number()}); }

abi::ModifySrqReply ReceiveQueue::modify(Context& context, std::optional<std::uint32_t> entries,
                                         std::optional<std::uint32_t> limit) {
  if (entries) check_range("max_wr", *entries, 1, kMaxWorkRequests);
  const std::uint32_t size = std::max(ring_.entries, std::bit_ceil(entries.value_or(1)));
  if (limit) check_range("srq_limit", *limit, 0, size);

  abi::ModifySrqReply reply{};
  if (size != ring_.entries) {
    Ring larger = context.make_ring(size, sizeof(hw::ReceiveWqe), "the ring of " + name());
    // Repeating the old ring puts each entry at its index, whatever the indices are.
    const auto old = ring_.memory.bytes.first(ring_.entries * sizeof(hw::ReceiveWqe));
    for (std::size_t i = 0; i < size / ring_.entries; ++i) {
      std::ranges::copy(old, larger.memory.bytes.subspan(i * old.size()).begin());
    }
    outgrown_.push_back(std::exchange(ring_, std::move(larger)));
    setup_.address = ring_.memory.bus_address;
    setup_.entries = size;
    device_.registers().write(regs::kReceiveQueueResize, {number(), setup_.address, size});
    reply.receive = ring_.describe(number());
  }
  if (limit) {
    limit_ = *limit;
    device_.registers().write(regs::kReceiveQueueLimit, {number(), limit_});
  }
  return reply;
}

void ReceiveQueue::post(AsyncEvent event) {
  limit_ = 0;
  events_.post(event);
}

}  // namespace hblsim::kernel::next
