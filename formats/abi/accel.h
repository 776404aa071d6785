// The ioctls of the compute device, /dev/accel/accelN, that an RDMA program uses.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hblsim::formats::abi::accel {

inline constexpr std::uint16_t kPciVendor = 0x1da3;

enum class Ioctl : std::uint8_t { kInfo, kCb, kCs, kWaitCs, kMemory, kDebug, kNic };
inline constexpr std::array<std::uint32_t, 7> kIoctlBytes{24, 24, 48, 56, 40, 40, 32};

// Current kernels number the ioctls within DRM's driver range; older ones had a type of
// their own, and no NIC ioctl. The kernel dispatches on type and number, whatever the size.
inline constexpr std::uint8_t kDrmType = 'd';
inline constexpr std::uint8_t kDrmFirstNumber = 0x40;
inline constexpr std::uint8_t kLegacyType = 'H';
inline constexpr std::uint8_t kLegacyFirstNumber = 1;

constexpr std::uint32_t request(Ioctl ioctl, std::uint32_t type, std::uint32_t first_number) {
  constexpr std::uint32_t kReadAndWrite = 0xC000'0000;
  const auto index = static_cast<std::uint32_t>(ioctl);
  return kReadAndWrite | kIoctlBytes[index] << 16 | type << 8 | (first_number + index);
}
constexpr std::uint32_t drm_request(Ioctl ioctl) {
  return request(ioctl, kDrmType, kDrmFirstNumber);
}
constexpr std::uint32_t legacy_request(Ioctl ioctl) {
  return request(ioctl, kLegacyType, kLegacyFirstNumber);
}
static_assert(drm_request(Ioctl::kInfo) == 0xC018'6440 &&
              drm_request(Ioctl::kMemory) == 0xC028'6444 &&
              drm_request(Ioctl::kNic) == 0xC020'6446);
static_assert(legacy_request(Ioctl::kInfo) == 0xC018'4801 &&
              legacy_request(Ioctl::kMemory) == 0xC028'4805);

enum class MemoryOp : std::uint32_t {
  kAlloc = 0,
  kFree = 1,
  kMap = 2,
  kUnmap = 3,
  kMapBlock = 4,
  kExportDmabuf = 5,
  kTimestampAlloc = 6,
};

namespace memory_flag {
inline constexpr std::uint32_t kContiguous = 1;
inline constexpr std::uint32_t kShared = 2;
inline constexpr std::uint32_t kUserPointer = 4;
inline constexpr std::uint32_t kForceHint = 8;
inline constexpr std::uint32_t kOnDemandPaging = 0x20;
inline constexpr std::uint32_t kPrefetch = 0x40;
}  // namespace memory_flag

// MAP_BLOCK's mmap offset is this, plus the block's id times 4096.
inline constexpr std::uint64_t kBlockMmapBase = 0x2000'0000'0000'0000;

// The reply overlays the request.
struct MemoryArgs {
  struct MapHost {
    std::uint64_t pointer, hint, size;
  };
  struct MapDevice {
    std::uint64_t hint, handle;
  };
  struct Alloc {
    std::uint64_t size, page_size;
  };
  struct Export {
    std::uint64_t address, size, offset;
  };
  struct BlockReply {
    std::uint64_t mmap_offset;
    std::uint32_t size;
  };

  union {
    MapHost map_host;  // the largest, so that `MemoryArgs{}` clears every member
    MapDevice map_device;
    Alloc alloc;
    Export export_dmabuf;
    std::uint64_t handle;   // FREE; reply of ALLOC and TS_ALLOC
    std::uint64_t address;  // UNMAP, MAP_BLOCK; reply of MAP
    BlockReply block;       // reply of MAP_BLOCK
    std::int32_t fd;        // reply of EXPORT_DMABUF_FD
  };
  MemoryOp op;
  std::uint32_t flags;
  std::uint32_t ctx_id;
  std::uint32_t num_of_elements;
};
static_assert(sizeof(MemoryArgs) == 40 && offsetof(MemoryArgs, op) == 24);

enum class InfoOp : std::uint32_t {
  kHwIp = 0,
  kHwEvents = 1,
  kDramUsage = 2,
  kHwIdle = 3,
  kDeviceStatus = 4,
  kUtilization = 6,
  kHwEventsAggregate = 7,
  kClockRate = 8,
  kResetCount = 9,
  kTimeSync = 10,
  kCsCounters = 11,
  kPciCounters = 12,
  kClockThrottle = 13,
  kSyncManager = 14,
  kTotalEnergy = 15,
  kPllFrequency = 16,
  kPower = 17,
  kOpenStats = 18,
  kLinkState = 19,
  kLinkCounters = 20,
  kLastOpenTime = 23,
  kCsTimeoutEvent = 24,
  kRazwiEvent = 25,
  kAllocPageSizes = 26,
  kRegisterEventfd = 28,
  kUnregisterEventfd = 29,
  kGetEvents = 30,
  kUndefinedOpcodeEvent = 31,
  kPageFaultEvent = 33,
  kUserMappings = 34,
  kHwErrorEvent = 36,
  kFirmwareErrorEvent = 37,
};

struct InfoArgs {
  std::uint64_t return_pointer;
  std::uint32_t return_size;
  InfoOp op;
  std::uint32_t argument;  // such as a port or a PLL; USER_MAPPINGS returns its count here
  std::uint32_t pad;
};
static_assert(sizeof(InfoArgs) == 24 && offsetof(InfoArgs, argument) == 16);

struct HwIpInfo {
  std::uint64_t sram_base_address;
  std::uint64_t dram_base_address;
  std::uint64_t dram_size;
  std::uint32_t sram_size;
  std::uint32_t num_of_events;
  std::uint32_t device_id;
  std::uint32_t module_id;
  std::uint32_t decoder_enabled_mask;
  std::uint16_t first_available_interrupt_id;
  std::uint16_t server_type;
  std::uint32_t cpld_version;
  std::array<std::uint32_t, 4> pci_pll;
  std::uint8_t tpc_enabled_mask;
  std::uint8_t dram_enabled;
  std::uint8_t security_enabled;
  std::uint8_t mme_master_slave_mode;
  std::array<char, 128> cpucp_version;
  std::array<char, 16> card_name;
  std::uint64_t tpc_enabled_mask_ext;
  std::uint64_t dram_page_size;
  std::uint32_t edma_enabled_mask;
  std::uint16_t number_of_user_interrupts;
  std::uint8_t interposer_version;
  std::uint8_t substrate_version;
  std::uint64_t pdma_user_owned_ch_mask;
  std::uint64_t default_alloc_page_size;
  std::uint64_t nic_ports_mask;  // hardware ports, counted from 0
  std::uint64_t nic_ports_external_mask;
  std::uint32_t mme_enabled_mask;
  std::uint8_t odp_supported;
  std::uint8_t revision_id;
  std::uint16_t tpc_interrupt_id;
  std::uint32_t rotator_enabled_mask;
  std::uint32_t sched_arc_enabled_mask;
  std::uint64_t engine_core_interrupt_reg_addr;
  std::uint64_t reserved_dram_size;
};
static_assert(sizeof(HwIpInfo) == 304 && offsetof(HwIpInfo, device_id) == 32 &&
              offsetof(HwIpInfo, cpucp_version) == 72 &&
              offsetof(HwIpInfo, dram_page_size) == 224 &&
              offsetof(HwIpInfo, nic_ports_mask) == 256 && offsetof(HwIpInfo, revision_id) == 277);

struct DramUsage {
  std::uint64_t free_bytes;
  std::uint64_t context_bytes;
};

struct HwIdle {
  std::uint32_t is_idle;
  std::uint32_t busy_engines_mask;
  std::array<std::uint64_t, 4> busy_engines_mask_ext;
};
static_assert(sizeof(HwIdle) == 40);

enum class DeviceStatus : std::uint32_t {
  kOperational = 0,
  kInReset = 1,
  kMalfunction = 2,
  kNeedsReset = 3,
  kInCreation = 4,
  kInResetAfterRelease = 5,
};

struct DeviceStatusInfo {
  DeviceStatus status;
  std::uint32_t pad;
};

struct ClockRate {
  std::uint32_t current_mhz;
  std::uint32_t max_mhz;
};

struct TimeSync {
  std::uint64_t device_ticks;
  std::uint64_t host_ns;  // CLOCK_MONOTONIC_RAW
  std::uint64_t tsc;
};

struct PciCounters {
  std::uint64_t rx_kb_per_s;
  std::uint64_t tx_kb_per_s;
  std::uint64_t replays;
};

struct PllFrequency {
  std::array<std::uint16_t, 4> outputs_mhz;
};

struct OpenStats {
  std::uint64_t opens;
  std::uint64_t last_open_period_ms;
  std::uint8_t context_is_active;
  std::uint8_t context_in_release;
  std::array<std::uint8_t, 6> pad;
};
static_assert(sizeof(OpenStats) == 24);

struct SyncManagerInfo {
  std::uint32_t first_free_sync_object;
  std::uint32_t first_free_monitor;
  std::uint32_t first_free_cq;
  std::uint32_t reserved;
};
static_assert(sizeof(SyncManagerInfo) == 16);

struct LinkState {
  std::uint8_t up;
  std::uint8_t port_open;
  std::uint8_t link_quality;  // 0 poor, 1 good, 2 excellent
  std::array<std::uint8_t, 5> pad;
};
static_assert(sizeof(LinkState) == 8);

inline constexpr std::size_t kLinkCounterNameBytes = 32;
inline constexpr std::size_t kMaxLinkCounters = 256;

// The program fills in the two pointers, the driver the count.
struct LinkCounters {
  std::uint64_t names_pointer;
  std::uint64_t values_pointer;
  std::uint32_t count;
  std::uint32_t pad;
};
static_assert(sizeof(LinkCounters) == 24);

// Bits of GET_EVENTS' reply.
namespace event {
inline constexpr std::uint64_t kDeviceReset = 1U << 2;
inline constexpr std::uint64_t kDeviceUnavailable = 1U << 4;
inline constexpr std::uint64_t kUserEngineError = 1U << 5;
inline constexpr std::uint64_t kRazwi = 1U << 7;
inline constexpr std::uint64_t kPageFault = 1U << 8;
}  // namespace event

struct PageFaultEvent {
  std::int64_t timestamp_ns;
  std::uint64_t address;
  std::uint16_t engine_id;
  std::array<std::uint8_t, 6> pad;
};
static_assert(sizeof(PageFaultEvent) == 24);

struct UserMapping {
  std::uint64_t address;
  std::uint64_t size;
};

inline constexpr std::uint32_t kDebugSetMode = 7;

struct DebugArgs {
  std::uint64_t input_pointer;
  std::uint64_t output_pointer;
  std::uint32_t input_size;
  std::uint32_t output_size;
  std::uint32_t op;
  std::uint32_t register_index;
  std::uint32_t enable;
  std::uint32_t ctx_id;
};
static_assert(sizeof(DebugArgs) == 40 && offsetof(DebugArgs, op) == 24);

}  // namespace hblsim::formats::abi::accel
