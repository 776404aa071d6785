// What the hbl RDMA driver adds to the uverbs ABI of <rdma/*.h>: its own objects, and the driver
// data that it appends to standard commands. Ports are IB ports, counted from 1. A `*_handle` is a
// byte offset for mmap on the command descriptor, or 0 for none.
//
// Collective QPs, the patcher's FIFOs and fetch-add addresses are the shipping driver's. Its
// headers are not public, so their places, in what the upstream driver reserves, are inferred.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hblsim::formats::abi::hbl {

// Mainline Linux has since given this id to another driver, so nothing may match on it.
inline constexpr std::uint32_t kDriverId = 21;
inline constexpr std::uint32_t kAbiVersion = 1;

namespace object {
inline constexpr std::uint16_t kUserFifo = 0x1000;
inline constexpr std::uint16_t kSetPortEx = 0x1001;
inline constexpr std::uint16_t kQueryPort = 0x1002;
inline constexpr std::uint16_t kCollectiveQp = 0x1003;
inline constexpr std::uint16_t kEncap = 0x1004;
}  // namespace object

namespace method {
inline constexpr std::uint16_t kCreate = 0x1000;   // user FIFO, encapsulation
inline constexpr std::uint16_t kDestroy = 0x1001;  // user FIFO, encapsulation
inline constexpr std::uint16_t kSetPortEx = 0x1000;
inline constexpr std::uint16_t kQueryPort = 0x1001;
inline constexpr std::uint16_t kReserve = 0x1000;  // collective QP
}  // namespace method

// All are mandatory in the methods that have them.
namespace attribute {
inline constexpr std::uint16_t kIn = 0x1000;
inline constexpr std::uint16_t kOut = 0x1001;
inline constexpr std::uint16_t kNewHandle = 0x1002;
inline constexpr std::uint16_t kDestroyHandle = 0x1000;
}  // namespace attribute

// Bits of GetContextReply::cap_mask.
namespace context_cap {
inline constexpr std::uint64_t kMappableRegisters = 1;
inline constexpr std::uint64_t kCongestionControl = 2;
inline constexpr std::uint64_t kCollectiveQps = 4;
}  // namespace context_cap

// Bit of CreateCqRequest::flags: one CQ on every port of the context.
inline constexpr std::uint8_t kCqNative = 1;

inline constexpr std::size_t kWqArrayTypes = 5;
inline constexpr std::size_t kMaxBackPressureOffsets = 16;
inline constexpr std::size_t kFetchAddOffsets = 2;
inline constexpr std::uint8_t kPathMtu8192 = 6;  // one past IBV_MTU_4096

// A program can send any byte in these fields, so check a value before trusting it.
enum class CqType : std::uint8_t { kQp = 0, kCongestion = 1 };
enum class MemoryId : std::uint8_t { kHost = 1, kDevice = 2 };
enum class Granularity : std::uint8_t { k32Bytes = 0, k64Bytes = 1 };
enum class FifoMode : std::uint8_t {
  kDoorbell = 0,
  kCongestion = 1,
  kContextPatcherShort = 2,
  kContextPatcherLong = 3,
  kLinearWqes = 4,
  kStridedWqes = 5,
  kPatcherShort = 6,
  kPatcherLong = 7,
};
enum class EncapType : std::uint8_t { kNone = 0, kOverIpv4 = 1, kOverUdp = 2 };
enum class WqType : std::uint8_t {
  kWrite = 1,
  kReceiveRendezvous = 2,
  kReadRendezvous = 4,
  kSendRendezvous = 8,
  kReadRendezvousEndpoint = 0x10,
};

// Indices of SetPortExRequest::wq_arrays; the rest are unused.
namespace wq_array {
inline constexpr unsigned kGeneric = 0;
inline constexpr unsigned kScaleUp = 1;
inline constexpr unsigned kScaleOut = 2;
}  // namespace wq_array

template <std::size_t kBytes>
using Reserved = std::array<std::uint8_t, kBytes>;

struct GetContextRequest {
  std::uint64_t ports_mask;  // bit n is port n; 0 selects all
  std::int32_t core_fd;      // the card's accel descriptor
  std::uint8_t use_dvs;      // 0: the driver sets up every port itself
  Reserved<3> reserved;
};
static_assert(sizeof(GetContextRequest) == 16 && offsetof(GetContextRequest, use_dvs) == 12);

struct GetContextReply {
  std::uint64_t ports_mask;
  std::uint64_t cap_mask;
};
static_assert(sizeof(GetContextReply) == 16);

struct AllocPdReply {
  std::uint32_t pdn;
  Reserved<4> reserved;
};
static_assert(sizeof(AllocPdReply) == 8);

struct CreateCqRequest {
  std::uint32_t port_num;
  CqType cq_type;
  std::uint8_t flags;
  Reserved<2> reserved;
};
static_assert(sizeof(CreateCqRequest) == 8 && offsetof(CreateCqRequest, flags) == 5);

// A native CQ's reply is an array of these: element 0 is zero, and port p's is element 1 + p.
struct CreateCqReply {
  std::uint64_t mem_handle;
  std::uint64_t pi_handle;
  std::uint64_t regs_handle;
  std::uint32_t regs_offset;
  std::uint32_t cq_num;
  std::uint32_t cq_size;  // bytes
  Reserved<4> reserved;
};
static_assert(sizeof(CreateCqReply) == 40 && offsetof(CreateCqReply, cq_size) == 32);

struct ModifyQpRequest {
  std::uint32_t local_key;
  std::uint32_t remote_key;
  std::uint32_t congestion_wnd;
  union {
    Reserved<4> reserved0;
    std::uint32_t qp_num_hint;
  };
  std::uint32_t dest_wq_size;  // entries
  std::uint8_t priority;
  WqType wq_type;
  std::uint8_t loopback;
  std::uint8_t congestion_en;
  union {
    Reserved<2> reserved1;
    struct {
      std::uint8_t coll_lag_idx;
      std::uint8_t coll_last_in_lag;
    };
  };
  std::uint8_t compression_en;
  union {
    Reserved<1> reserved2;
    std::uint8_t sack_en;
  };
  std::uint8_t encap_en;
  std::uint8_t encap_num;
  union {
    Reserved<1> reserved3;
    std::uint8_t is_coll;
  };
  Granularity wq_granularity;
  union {
    Reserved<8> reserved4;
    std::uint8_t coll_lag_size;
  };
};
static_assert(sizeof(ModifyQpRequest) == 40 && offsetof(ModifyQpRequest, dest_wq_size) == 16 &&
              offsetof(ModifyQpRequest, compression_en) == 26 &&
              offsetof(ModifyQpRequest, encap_en) == 28 &&
              offsetof(ModifyQpRequest, wq_granularity) == 31);

// INIT fills qp_num, RTS the rest.
struct ModifyQpReply {
  std::uint64_t swq_mem_handle;
  std::uint64_t rwq_mem_handle;
  std::uint32_t swq_mem_size;  // bytes
  std::uint32_t rwq_mem_size;
  std::uint32_t qp_num;  // the hardware's number, not the verbs one
  Reserved<4> reserved;
};
static_assert(sizeof(ModifyQpReply) == 32 && offsetof(ModifyQpReply, qp_num) == 24);

struct WqArray {
  std::uint32_t max_num_of_wqs;
  std::uint32_t max_num_of_wqes_in_wq;
  MemoryId mem_id;
  Granularity swq_granularity;
  Reserved<22> reserved;
};
static_assert(sizeof(WqArray) == 32 && offsetof(WqArray, swq_granularity) == 9);

struct SetPortExRequest {
  std::array<WqArray, kWqArrayTypes> wq_arrays;
  std::uint64_t bp_offsets_ptr;  // the program's array of uint32_t
  std::uint32_t bp_offsets_count;
  std::uint32_t port_num;
  union {
    Reserved<13> reserved0;
    struct [[gnu::packed]] {
      std::uint64_t fna_offsets_ptr;  // likewise
      std::uint32_t fna_offsets_count;
      std::uint8_t fna_mask_size;
    };
  };
  std::uint8_t advanced;
  std::uint8_t adaptive_timeout_en;
  Reserved<1> reserved1;
};
static_assert(sizeof(SetPortExRequest) == 192 && offsetof(SetPortExRequest, port_num) == 172 &&
              offsetof(SetPortExRequest, advanced) == 189);

struct QueryPortRequest {
  std::uint32_t port_num;
  Reserved<4> reserved;
};
static_assert(sizeof(QueryPortRequest) == 8);

struct QueryPortReply {
  std::uint32_t max_num_of_qps;
  std::uint32_t num_allocated_qps;
  std::uint32_t max_allocated_qp_num;
  std::uint32_t max_cq_size;  // bytes
  union {
    Reserved<20> reserved0;
    struct {
      std::uint32_t max_num_of_scale_out_coll_qps;
      std::uint32_t max_num_of_coll_qps;
      std::uint32_t base_scale_out_coll_qp_num;
      std::uint32_t base_coll_qp_num;
      std::uint32_t coll_qps_offset;
    };
  };
  std::uint8_t advanced;
  std::uint8_t max_num_of_cqs;
  std::uint8_t max_num_of_usr_fifos;
  std::uint8_t max_num_of_encaps;
  std::uint8_t nic_macro_idx;
  std::uint8_t nic_phys_port_idx;
  Reserved<6> reserved1;
};
static_assert(sizeof(QueryPortReply) == 48 && offsetof(QueryPortReply, advanced) == 36 &&
              offsetof(QueryPortReply, nic_phys_port_idx) == 41);

struct ReserveQpsRequest {
  std::uint8_t is_scale_out;
  Reserved<7> reserved;
  std::uint64_t ports_mask;  // bit n is port n; 0 selects all of that kind
};
static_assert(sizeof(ReserveQpsRequest) == 16);

struct ReserveQpsReply {
  std::uint32_t qp_num;
  Reserved<4> reserved;
};
static_assert(sizeof(ReserveQpsReply) == 8);

struct CreateFifoRequest {
  std::uint32_t port_num;
  union {
    Reserved<8> reserved0;
    struct {
      std::uint32_t base_sob_addr;
      std::uint32_t num_sobs;
    };
  };
  std::uint32_t usr_fifo_num_hint;
  FifoMode mode;
  union {
    Reserved<7> reserved1;
    std::uint8_t dir_dup_mask;
  };
};
static_assert(sizeof(CreateFifoRequest) == 24 && offsetof(CreateFifoRequest, mode) == 16);

struct CreateFifoReply {
  std::uint64_t ci_handle;
  std::uint64_t regs_handle;
  std::uint32_t usr_fifo_num;
  std::uint32_t regs_offset;
  std::uint32_t size;  // bytes
  std::uint32_t bp_thresh;
};
static_assert(sizeof(CreateFifoReply) == 32 && offsetof(CreateFifoReply, size) == 24);

struct CreateEncapRequest {
  std::uint64_t tnl_hdr_ptr;  // in the program
  std::uint32_t tnl_hdr_size;
  std::uint32_t port_num;
  std::uint32_t ipv4_addr;
  std::uint16_t udp_dst_port;
  std::uint16_t ip_proto;
  EncapType encap_type;
  Reserved<7> reserved;
};
static_assert(sizeof(CreateEncapRequest) == 32 && offsetof(CreateEncapRequest, encap_type) == 24);

struct CreateEncapReply {
  std::uint32_t encap_num;
  Reserved<4> reserved;
};
static_assert(sizeof(CreateEncapReply) == 8);

}  // namespace hblsim::formats::abi::hbl
