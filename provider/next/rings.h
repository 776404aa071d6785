// The rings that the provider fills. Their callers hold the context's lock.
#pragma once

#include <optional>
#include <unordered_set>

#include "provider/next/context.h"

namespace hblsim::provider::next {

// Returns how many entries there are.
std::uint8_t copy_sges(const ibv_sge* list, std::size_t count, hw::Sges& to);

template <class Entry, hw::doorbell::Kind kDoorbell>
class WorkRing {
 public:
  WorkRing(Context& context, const abi::Ring& ring) : context_(context) { move_to(ring); }

  std::uint32_t number() const { return ring_.number; }
  std::uint32_t entries() const { return ring_.entries; }
  std::uint32_t outstanding() const { return head_ - tail_; }

  void require_room(std::size_t count = 1) const {
    if (count > ring_.entries - (head_ - tail_)) {
      throw Error{ENOMEM,
                  "the queue's " + std::to_string(ring_.entries) +
                      " entries are in use; signal some requests, and poll for their completions"};
    }
  }
  void append(const Entry& entry) {
    require_room();
    reinterpret_cast<Entry*>(memory_->data())[head_++ & (ring_.entries - 1)] = entry;
  }
  // Tells the card of what has been appended.
  void publish() {
    if (std::exchange(published_, head_) != head_) context_.ring(kDoorbell, number(), head_);
  }

  // These give entries back. They return false for a completion that is not of this ring's work.
  bool retire_through(std::uint32_t index) {
    return retire(((index - tail_) & hw::kIndexMask) + 1);
  }
  bool retire(std::uint32_t count) {
    if (count > head_ - tail_) return false;
    tail_ += count;
    return true;
  }
  void restart() { head_ = tail_ = published_ = 0; }
  // The indices stay, so the ring must hold the same entries.
  void move_to(const abi::Ring& ring) {
    memory_ =
        std::make_unique<RingMemory>(context_.kernel(), ring.handle, ring.entries * sizeof(Entry));
    ring_ = ring;
  }

 protected:
  Context& context() const { return context_; }

 private:
  Context& context_;
  abi::Ring ring_{};
  std::unique_ptr<RingMemory> memory_;
  std::uint32_t head_ = 0;
  std::uint32_t tail_ = 0;
  std::uint32_t published_ = 0;
};

// Calls `post` for each request of a list, then rings once. `request` is left at one that fails.
template <class Ring, class Request, class Post>
void post_list(Ring& ring, Request*& request, Post post) try {
  for (; request != nullptr; request = request->next) post(*request);
  ring.publish();
} catch (...) {
  ring.publish();
  throw;
}

class SendRing : public WorkRing<hw::SendWqe, hw::doorbell::Kind::kSend> {
 public:
  SendRing(Context& owner, const abi::Ring& ring) : WorkRing(owner, ring) {
    owner.send_rings[number()] = this;
  }
  ~SendRing() { context().send_rings.erase(number()); }
};

// The provider's side of a tag-matching SRQ's list.
class TagList : public WorkRing<hw::TagOp, hw::doorbell::Kind::kTagOps> {
 public:
  TagList(Context& owner, const abi::Ring& ring, std::uint32_t max_tags)
      : WorkRing(owner, ring), max_tags_(max_tags) {}

  void post(ibv_ops_wr*& request);
  // The card has used up the entry.
  void release(std::uint32_t handle) { live_.erase(handle); }
  // The card counted an unexpected message that the program will never see.
  void hide_unexpected() { ++hidden_; }

 private:
  void post_one(ibv_ops_wr& request);

  std::uint32_t max_tags_;
  std::uint32_t next_handle_ = 0;
  std::uint32_t hidden_ = 0;
  std::unordered_set<std::uint32_t> live_;
};

class ReceiveRing : public WorkRing<hw::ReceiveWqe, hw::doorbell::Kind::kReceive> {
 public:
  ReceiveRing(Context& owner, const abi::Ring& ring) : WorkRing(owner, ring) {
    owner.receive_rings[number()] = this;
  }
  ~ReceiveRing() { context().receive_rings.erase(number()); }

  void post(ibv_recv_wr*& request);

  std::optional<TagList> tags;
};

// Gives back what the entry completes. False if its queue is gone, and it is of no use to anyone.
bool retire(Context& context, const hw::Cqe& entry);

}  // namespace hblsim::provider::next
