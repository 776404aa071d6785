// The RDMA driver of one card of the imagined chip `next`.
#pragma once

#include "driver_shim/kernel/base/gids.h"
#include "driver_shim/kernel/base/rdma_driver.h"
#include "driver_shim/kernel/next/numbers.h"
#include "driver_shim/kernel/uverbs/event_file.h"
#include "driver_shim/kernel/uverbs/mmap_table.h"
#include "driver_shim/kernel/uverbs/objects.h"
#include "formats/abi/next.h"
#include "formats/next/registers.h"
#include "formats/queues.h"

namespace hblsim::kernel::next {

namespace abi = formats::abi::next;
namespace hw = formats::next;
namespace regs = formats::next::regs;

inline constexpr std::uint32_t kMaxWorkRequests = 1 << 15;
inline constexpr std::uint32_t kMaxCompletions = 1 << 19;
inline constexpr std::uint32_t kMaxTags = 1 << 10;
inline constexpr std::uint32_t kKeyEntries = 1 << 18;
inline constexpr std::uint32_t kMaxWindows = 1 << 16;  // their entries follow the regions'
inline constexpr std::uint32_t kMaxSrqs = 1 << 15;
inline constexpr std::uint32_t kMaxAddressHandles = 1 << 19;
inline constexpr std::uint32_t kMaxGroups = 1 << 13;
inline constexpr std::uint32_t kMaxGroupMembers = 1 << 8;
// An ASID with no page tables, for a QP that has no PD.
inline constexpr unsigned kEmptyAsid = formats::regs::kAsids - 1;

class Context;
class Cq;
class Mr;
class Mw;
class Pd;
class QueuePair;
class ReceiveQueue;
class XrcDomain;

class NextDriver final : public RdmaDriver {
 public:
  NextDriver(Board& board, Sysfs& sysfs) : RdmaDriver(board, sysfs) {}

  // The names that the trace gives those of its verbs that travel as write commands.
  static std::vector<std::string_view> command_names();

  void boot() override;
  std::shared_ptr<File> open_uverbs(const std::string& path) override;
  void handle_events(unsigned port) override;
  MadPort* mad_port(unsigned port) override;
  std::vector<NetlinkResource> resources() const override;

  CardLink::Window registers() const { return board().link.card(); }

  // Bits of abi::capability.
  std::uint64_t capabilities() const { return capabilities_; }
  bool has(std::uint64_t capability) const { return (capabilities_ & capability) != 0; }
  // Refuses with EOPNOTSUPP, saying that `what` needs the first that is off.
  void require(std::uint64_t capabilities, std::string_view what) const;

  // Counts against the card's limit while the result lives, or refuses.
  Cleanup charge_pinned(std::uint64_t bytes);

  Numbers<Context> contexts{"contexts", 1, regs::kUsers};
  Numbers<Pd> asids{"PDs", kUserAsid + 1, kEmptyAsid};
  Numbers<Mr> keys{"MRs", 1, kKeyEntries};
  Numbers<Mw> windows{"MWs", kKeyEntries, kKeyEntries + kMaxWindows};
  Numbers<Cq> cqs{"CQs", 1, 1 << 16};
  Numbers<ReceiveQueue> receive_queues{"receive queues", 1, 1 << 16};
  Numbers<QueuePair> qps{"QPs", 2, formats::regs::kQps};
  Numbers<XrcDomain> xrc_domains{"XRC domains", 1, 1 << 16};
  Quota srqs{"SRQs", kMaxSrqs};
  Quota address_handles{"AHs", kMaxAddressHandles};
  std::map<Gid, std::uint32_t> group_sizes;  // of multicast groups, in QPs

 private:
  void dispatch(unsigned port, formats::eqe::Type type, std::uint32_t subject, std::uint32_t data);

  std::uint64_t capabilities_ = 0;
  std::uint64_t pinned_bytes_ = 0;
  std::map<std::uint32_t, std::unique_ptr<MadPort>> mad_ports_;  // by the numbers of their CQs
};

// A ring in the driver's memory, which its context may map.
struct Ring {
  abi::Ring describe(std::uint32_t number) const { return {mmap.offset, entries, number}; }

  std::uint32_t entries = 0;
  Pages memory;
  MmapHandle mmap;
};

// A verbs context. It has a doorbell page, and can use only its own objects.
class Context {
 public:
  explicit Context(NextDriver& device);

  NextDriver& device() const { return device_; }
  Machine& machine() const { return device_.machine(); }
  unsigned user() const { return user_.value; }
  std::uint64_t doorbell_handle() const { return doorbell_.offset; }
  MmapTable& mmaps() { return mmaps_; }
  ObjectTable& objects() { return objects_; }

  // Of at least `entries`. `what` is for messages, such as "the ring of CQ 2".
  Ring make_ring(std::uint32_t entries, std::size_t entry_bytes, std::string what);

  std::shared_ptr<EventFile> async_events;
  // The last QP that was made, and the inline data that it asked for.
  struct {
    std::uint32_t number = 0;
    std::uint32_t inline_bytes = 0;
  } last_qp;

 private:
  NextDriver& device_;
  Number user_;
  MmapTable mmaps_;
  MmapHandle doorbell_;
  ObjectTable objects_;
};

void check_range(std::string_view field, std::uint64_t value, std::uint64_t least,
                 std::uint64_t most);

}  // namespace hblsim::kernel::next
