// Maps the program's pages for the NIC, at device addresses that follow from their pointers by a
// fixed rule. A peer can therefore turn an ordinary pointer into a remote address by itself.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "formats/abi/rings.h"

namespace hblsim::provider {

class AddressSpace {
 public:
  // The driver keeps the top 8 TiB of the host range for mappings that name their address.
  // Pointers are folded into it.
  static constexpr std::uint64_t kWindowBytes = std::uint64_t{1} << 43;

  AddressSpace(formats::abi::Generation generation, int accel_fd);

  // A key says which mapping of a pointer is meant. This one is the window's.
  static constexpr std::uint32_t kWindowKey = 0;
  static bool is_key(std::uint32_t key);

  std::uint64_t device_address(std::uint64_t pointer, std::uint32_t key = kWindowKey) const;

  // Whether the range could be mapped in any program: it is user memory, and no fold cuts it.
  static bool is_mappable(std::uint64_t pointer, std::uint64_t bytes);

  // Ranges may overlap or repeat; a page stays mapped while any range holds it.
  void acquire(std::uint64_t pointer, std::uint64_t bytes);
  void release(std::uint64_t pointer, std::uint64_t bytes);

  // Pins the range anew, outside the window, and returns the key to that mapping.
  std::uint32_t map_separately(std::uint64_t pointer, std::uint64_t bytes) const;
  void unmap_separate(std::uint64_t pointer, std::uint32_t key) const;

 private:
  struct Pages {
    std::uint64_t begin, end;
    auto operator<=>(const Pages&) const = default;
  };

  // One mapping of the driver's, which can only be undone whole.
  struct Extent {
    Pages pages;
    std::vector<Pages> holders;  // the parts of it that live ranges hold, sorted

    Pages clip(Pages other) const;
    bool holds(Pages wanted) const;
  };
  using Extents = std::map<std::uint64_t, Extent>;  // by their ends

  static Pages pages_of(std::uint64_t pointer, std::uint64_t bytes);
  void hold(Pages pages);
  void drop_unheld(Pages pages);
  void drop_stale(Pages pages);
  void map_gap(Pages gap);
  void map_extent(Pages pages);
  void map_before_neighbour(std::uint64_t page);
  std::uint64_t map(Pages pages, std::uint64_t hint, bool forced) const;
  void unmap(std::uint64_t address) const;
  bool is_mapped(std::uint64_t page) const;

  int accel_fd_;
  std::uint64_t window_;
  Extents extents_;
};

}  // namespace hblsim::provider
