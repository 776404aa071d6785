// The private interface between libibverbs and a provider. No installed header describes it and it
// changes between releases, so it is looked up at run time and checked before it is trusted.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace hblsim::provider {

struct MatchEntry {
  enum class Kind : std::uint8_t { kEnd, kPci, kPattern };

  void* data;
  const char* pattern;
  std::uint16_t vendor;
  std::uint16_t device;
  Kind kind;
};

struct DeviceOps;

struct VerbsDevice {
  ibv_device device;
  const DeviceOps* ops;
  std::array<std::uint64_t, 4> library_state;
  std::uint64_t core_support;
};
static_assert(sizeof(VerbsDevice) == 712);

struct DeviceOps {
  const char* name;
  std::uint32_t min_kernel_abi;
  std::uint32_t max_kernel_abi;
  const MatchEntry* match_table;
  void* static_providers;
  void* match_device;
  void* (*alloc_context)(ibv_device* device, int command_fd, void* data);
  void* import_context;
  VerbsDevice* (*alloc_device)(void* sysfs_device);
  void (*uninit_device)(VerbsDevice* device);
};
static_assert(sizeof(DeviceOps) == 72);

struct VerbsMr {
  ibv_mr mr;
  std::uint32_t type;  // 0: ordinary
  std::int32_t access;
};
static_assert(sizeof(VerbsMr) == 56);

// A verb's place in the table of operations of rdma-core 36 to 58.
enum class Slot : std::uint8_t {
  kAllocMw = 2,
  kAllocPd = 5,
  kAsyncEvent = 7,
  kAttachMcast = 9,
  kBindMw = 10,
  kCloseXrcd = 11,
  kCreateAh = 13,
  kCreateCq = 15,
  kCreateCqEx = 16,
  kCreateQp = 19,
  kCreateQpEx = 20,
  kCreateSrq = 22,
  kCreateSrqEx = 23,
  kDeallocMw = 25,
  kDeallocPd = 26,
  kDeregMr = 28,
  kDestroyAh = 29,
  kDestroyCq = 31,
  kDestroyQp = 34,
  kDestroySrq = 36,
  kDetachMcast = 38,
  kFreeContext = 39,
  kGetSrqNum = 41,
  kModifyQp = 47,
  kModifySrq = 49,
  kOpenQp = 51,
  kOpenXrcd = 52,
  kPollCq = 53,
  kPostRecv = 54,
  kPostSend = 55,
  kPostSrqOps = 56,
  kPostSrqRecv = 57,
  kQueryDeviceEx = 58,
  kQueryPort = 60,
  kQueryQp = 61,
  kQuerySrq = 64,
  kRegMr = 68,
  kReqNotifyCq = 69,
  kReregMr = 70,
  kResizeCq = 71,
};

struct Verb {
  template <class Function>
  Verb(Slot place, Function* implementation)
      : slot(place), function(reinterpret_cast<void*>(implementation)) {}

  Slot slot;
  void* function;
};

// An object must outlive the events that the program has read for it and not yet acknowledged.
template <class Object, class Done>
void await_acknowledgements(Object& object, Done done) {
  pthread_mutex_lock(&object.mutex);
  while (!done()) pthread_cond_wait(&object.cond, &object.mutex);
  pthread_mutex_unlock(&object.mutex);
}

namespace library {

// Registers the provider, or says on standard error why this libibverbs cannot have it. A device
// goes to the first of `drivers` that matches it.
void register_drivers(std::initializer_list<const DeviceOps*> drivers);

ibv_context* open_device(ibv_device* device, void* data);

// The library's part of a context. It owns `command_fd`, even if this throws.
ibv_context* new_context(ibv_device* device, int command_fd, std::span<const Verb> verbs);
void delete_context(ibv_context* context);

// What alloc_context must return for `context`.
void* verbs_context_of(ibv_context* context);

// One pointer of the provider's own, kept with each context.
void*& provider_data(ibv_context* context);

// The library reads a flag word that follows its own idea of an ibv_qp_ex, so every QP needs this
// many zeroed bytes after ours.
inline constexpr std::size_t kQpTailBytes = 64;
void mark_extended(ibv_qp_ex& qp);

}  // namespace library
}  // namespace hblsim::provider
