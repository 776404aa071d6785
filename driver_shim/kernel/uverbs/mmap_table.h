// The offsets at which a context's rings and register pages can be mapped.
#pragma once

#include <map>

#include "driver_shim/kernel/base/call.h"

namespace hblsim::kernel {

struct MmapHandle {
  std::uint64_t offset = 0;  // 0 for none
  Cleanup remove;            // leaves existing mappings in place
};

class MmapTable {
 public:
  explicit MmapTable(const Machine& machine)
      : machine_(machine), offsets_({machine.params.host_page_bytes, std::uint64_t{1} << 44}) {}

  // `what` is for messages, such as "the ring of hbl_0 port 1 CQ 2".
  MmapHandle add(Mapping mapping, std::uint64_t bytes, std::string what) {
    const std::uint64_t span = machine_.whole_pages(std::max<std::uint64_t>(bytes, 1));
    const auto offset = offsets_.take_lowest(span);
    if (!offset) refuse(ENOMEM, "the context has no mmap offset left; destroy some objects");
    entries_.emplace(*offset, Entry{mapping, machine_.whole_pages(bytes),
                                    std::make_shared<Mappable>(Mappable{std::move(what)})});
    return {*offset, Cleanup([this, range = AddressRange{*offset, span}] {
              entries_.extract(range.base).mapped().mappable->destroyed = true;
              offsets_.give_back(range);
            })};
  }

  MmapResult map(std::uint64_t offset, std::uint64_t bytes) const {
    const auto found = entries_.find(offset);
    if (found == entries_.end()) {
      refuse(EINVAL, "offset {:#x} must be a handle from the reply of a live CQ, QP or FIFO",
             offset);
    }
    const Entry& entry = found->second;
    if (machine_.whole_pages(bytes) != entry.bytes) {
      refuse(EINVAL, "length is {}, but must be all {} bytes of {}", bytes, entry.bytes,
             entry.mappable->what);
    }
    return {entry.mapping, entry.mappable};
  }

 private:
  struct Entry {
    Mapping mapping;
    std::uint64_t bytes;
    std::shared_ptr<Mappable> mappable;
  };

  const Machine& machine_;
  RangeAllocator offsets_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace hblsim::kernel
