// Completion queues, receive queues and XRC domains.
#pragma once

#include "driver_shim/kernel/next/memory.h"

namespace hblsim::kernel::next {

// The file that takes an object's events, and the program's handle for the object.
struct EventTarget {
  std::shared_ptr<EventFile> events;
  std::uint64_t cookie;
};

class Cq : public Object {
 public:
  static constexpr std::string_view kKind = "CQ";

  // `channel` may be null.
  Cq(Context& context, std::uint32_t completions, const EventTarget& target,
     std::shared_ptr<EventFile> channel);
  ~Cq() override;

  std::string name() const override { return fmt::format("CQ {}", number()); }
  std::uint32_t number() const { return number_.value; }
  std::uint32_t capacity() const { return capacity_; }
  abi::CreateCqReply describe() const {
    return {ring_.describe(number()), index_mmap_.offset, is_strict()};
  }
  // Its ring never shrinks.
  abi::ResizeCqReply resize(Context& context, std::uint32_t completions, std::uint32_t consumed);

  void post(AsyncEvent event) { events_.post(event); }
  void notify() { completion_events_.post_completion(); }
  std::uint32_t events_read() const { return events_.events_read; }
  std::uint32_t completion_events_read() const { return completion_events_.events_read; }

 private:
  bool is_strict() const { return device_.machine().params.strict_cqs; }
  void set_capacity(std::uint32_t completions);

  NextDriver& device_;
  Number number_;
  Ring ring_;
  std::vector<Ring> outgrown_;  // they may hold entries still, and are less than `ring_` in all
  std::uint32_t capacity_ = 0;
  Pages index_;
  MmapHandle index_mmap_;
  EventSource events_;
  EventSource completion_events_;
};

// What the processes that open one file share.
class XrcDomain : public std::enable_shared_from_this<XrcDomain> {
 public:
  // `fd` and `flags` are those of ibv_open_xrcd.
  static std::shared_ptr<XrcDomain> open(Call& call, NextDriver& device, int fd, int flags);

  XrcDomain(NextDriver& device, std::optional<Inode> inode)
      : inode_(std::move(inode)), number_(device.xrc_domains.take(*this)) {}

  std::uint32_t number() const { return number_.value; }

 private:
  std::optional<Inode> inode_;
  Number number_;
};

// One context's handle on a domain.
class Xrcd : public Object {
 public:
  static constexpr std::string_view kKind = "XRC domain";

  explicit Xrcd(std::shared_ptr<XrcDomain> domain) : domain_(std::move(domain)) {}

  std::string name() const override { return fmt::format("XRC domain {}", number()); }
  std::uint32_t number() const { return domain_->number(); }

 private:
  std::shared_ptr<XrcDomain> domain_;
};

// An SRQ, or a QP's own receive queue, which has no handle.
class ReceiveQueue : public Object {
 public:
  static constexpr std::string_view kKind = "SRQ";

  struct Creation {
    Pd& pd;
    std::uint32_t entries;
    bool shared = false;
    EventTarget target{};
    Cq* cq = nullptr;  // with one of the next two
    Xrcd* xrcd = nullptr;
    std::uint32_t max_tags = 0;
    std::uint32_t max_tag_ops = 0;
  };

  ReceiveQueue(Context& context, const Creation& creation);
  ~ReceiveQueue() override;

  std::string name() const override {
    return fmt::format("{} {}", setup_.shared != 0 ? "SRQ" : "receive queue", number());
  }
  std::uint32_t number() const { return number_.value; }
  const regs::ReceiveQueueSetup& setup() const { return setup_; }
  abi::CreateSrqReply describe() const {
    return {ring_.describe(number()), tag_ops_.describe(number())};
  }

  // Discards what was posted.
  void restart() { device_.registers().write(regs::kReceiveQueueSetup, setup_); }
  // Its ring never shrinks. A refusal changes nothing.
  abi::ModifySrqReply modify(Context& context, std::optional<std::uint32_t> entries,
                             std::optional<std::uint32_t> limit);
  std::uint32_t limit() const { return limit_; }

  // The only event is the limit's, which disarms it.
  void post(AsyncEvent event);
  std::uint32_t events_read() const { return events_.events_read; }

 private:
  NextDriver& device_;
  std::vector<Cleanup> uses_;
  Number number_;
  Ring ring_;
  Ring tag_ops_;
  std::vector<Ring> outgrown_;  // the card may still be reading them
  regs::ReceiveQueueSetup setup_{};
  std::uint32_t limit_ = 0;
  EventSource events_;
};

}  // namespace hblsim::kernel::next
