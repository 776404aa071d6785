// The compute driver of one card: /dev/accel/accelN and its control node.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "driver_shim/kernel/accel/compute_context.h"

namespace hblsim::kernel {

// The names of its ioctls, in the trace and in --fault.
inline constexpr std::array<std::string_view, 7> kMemoryVerbs{
    // by op
    "memory_alloc",     "memory_free",   "memory_map",     "memory_unmap",
    "memory_map_block", "memory_export", "memory_ts_alloc"};
inline constexpr std::string_view kInfoVerb = "info";
inline constexpr std::string_view kDebugVerb = "debug";

class ComputeDevice {
 public:
  explicit ComputeDevice(Board& board) : board_(board) {}

  void boot();
  std::shared_ptr<File> open_compute_node(const std::string& path);
  std::shared_ptr<File> open_control_node(const std::string& path);
  void handle_mmu_fault();

  // The compute file, the NIC's context and each dma-buf keep the context alive. The NIC driver
  // takes its reference by the program's descriptor, or is refused.
  ComputeContext& acquire_context(Call& call, int fd);
  void release_context();

  std::function<void(Call&, AddressRange)> before_unmap = [](Call&, AddressRange) {};

 private:
  class Node;
  class DmaBuffer;

  struct Fault {
    formats::abi::accel::PageFaultEvent event;
    std::vector<formats::abi::accel::UserMapping> mappings;
  };

  struct PciSample {
    Time at{};
    CardLink::DmaBytes bytes{};
  };

  void ioctl(Call& call, std::uint32_t request, std::uint64_t argument, bool control);
  void memory(Call& call, formats::abi::accel::MemoryArgs& args);
  void info(Call& call, formats::abi::accel::InfoArgs& args, bool control);
  // The mean rates since the last sample.
  formats::abi::accel::PciCounters sample_pci_counters();
  void debug(Call& call, const formats::abi::accel::DebugArgs& args);
  MmapResult mmap(std::uint64_t offset, std::uint64_t bytes) const;
  int export_buffer(Call& call, const formats::abi::accel::MemoryArgs::Export& what);

  Board& board_;
  std::unique_ptr<ComputeContext> context_;
  unsigned references_ = 0;
  bool file_is_open_ = false;
  bool has_eventfd_ = false;
  bool in_debug_mode_ = false;
  std::uint64_t opens_ = 0;
  Time opened_at_{};
  Time last_open_period_{};
  PciSample pci_sample_{};
  std::uint64_t events_ = 0;
  std::optional<Fault> fault_;  // the first since the last open
};

}  // namespace hblsim::kernel
