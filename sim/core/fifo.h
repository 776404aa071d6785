#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace hblsim {

// A growing ring. Unlike std::deque it allocates nothing while empty or in steady state, which
// matters with thousands of idle queues. Pushing may move the items.
template <class T>
class Fifo {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  T& operator[](std::size_t i) { return slots_[(head_ + i) & (capacity_ - 1)]; }
  const T& operator[](std::size_t i) const { return slots_[(head_ + i) & (capacity_ - 1)]; }
  T& front() { return slots_[head_]; }
  const T& front() const { return slots_[head_]; }
  T& back() { return (*this)[size_ - 1]; }

  T& push(T item) { return emplace(std::move(item)); }

  // Builds the item in its place, since copying one that was just written stalls the CPU. No
  // argument may refer to another item.
  template <class... Members>
  T& emplace(Members&&... members) {
    if (size_ == capacity_) [[unlikely]]
      grow();
    T* const slot = &(*this)[size_++];
    std::destroy_at(slot);
    return *new (slot) T{std::forward<Members>(members)...};
  }

  T pop() {
    T item = std::move(slots_[head_]);
    head_ = (head_ + 1) & (capacity_ - 1);
    --size_;
    return item;
  }

  void clear() {
    while (!empty()) pop();
  }

 private:
  [[gnu::noinline]] void grow() {
    std::vector<T> larger(capacity_ == 0 ? 4 : 2 * capacity_);
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    slots_ = std::move(larger);
    capacity_ = slots_.size();
    head_ = 0;
  }

  std::vector<T> slots_;
  std::size_t capacity_ = 0;  // slots_.size() would divide
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace hblsim
