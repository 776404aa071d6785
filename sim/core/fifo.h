#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace hblsim {

// A growing ring. Unlike std::deque it is small, and allocates nothing while empty or in steady
// state, which matters with a million idle queues. Pushing may move the items.
template <class T>
class Fifo {
 public:
  Fifo() = default;
  Fifo(const Fifo& other) {
    for (std::size_t i = 0; i < other.size_; ++i) push(other[i]);
  }
  Fifo(Fifo&& other) noexcept { swap(other); }
  Fifo& operator=(Fifo other) noexcept {
    swap(other);
    return *this;
  }
  ~Fifo() {
    clear();
    std::allocator<T>().deallocate(slots_, capacity_);
  }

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
    T& item = *new (&(*this)[size_]) T{std::forward<Members>(members)...};
    ++size_;
    return item;
  }

  void push_front(T&& item) {
    if (size_ == capacity_) grow();
    head_ = (head_ - 1) & (capacity_ - 1);
    std::construct_at(&front(), std::move(item));
    ++size_;
  }

  T pop() {
    T item = std::move(front());
    drop();
    return item;
  }

  void clear() {
    while (!empty()) drop();
  }

 private:
  // An empty ring starts over, so that it keeps to the slots that are in the CPU's cache.
  void drop() {
    std::destroy_at(&front());
    head_ = --size_ == 0 ? 0 : (head_ + 1) & (capacity_ - 1);
  }

  void swap(Fifo& other) noexcept {
    std::swap(slots_, other.slots_);
    std::swap(capacity_, other.capacity_);
    std::swap(head_, other.head_);
    std::swap(size_, other.size_);
  }

  [[gnu::noinline]] void grow() {
    Fifo larger;
    larger.capacity_ = capacity_ == 0 ? 2 : 2 * capacity_;
    larger.slots_ = std::allocator<T>().allocate(larger.capacity_);
    for (; larger.size_ < size_; ++larger.size_)
      std::construct_at(larger.slots_ + larger.size_, std::move((*this)[larger.size_]));
    swap(larger);
  }

  T* slots_ = nullptr;
  std::uint32_t capacity_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace hblsim
