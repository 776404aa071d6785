#include "provider/common/library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "formats/abi/hbl.h"
#include "provider/common/error.h"

namespace hblsim::provider::library {
namespace {

// Releases insert operations in the middle of the table. Each of these is the first slot of a run
// that has always moved as one.
constexpr std::array<unsigned, 10> kRuns{0, 15, 25, 31, 39, 47, 58, 61, 67, 69};

struct Layout {
  unsigned private_version;  // N of IBVERBS_PRIVATE_N, which alone does not fix the layout
  unsigned public_version;   // x of the newest IBVERBS_1.x
  std::size_t context_bytes;
  std::array<unsigned, kRuns.size()> shifts;
};

constexpr std::array<Layout, 6> kLayouts{{
    {34, 14, 648, {}},                                  // rdma-core 36 to 56
    {57, 14, 648, {}},                                  // 57 and 58
    {59, 15, 672, {1, 1, 2, 2, 2, 2, 2, 2, 2, 3}},      // 59 to 61
    {59, 16, 680, {1, 1, 2, 2, 3, 3, 3, 4, 4, 5}},      // 62 and 63
    {64, 17, 696, {2, 2, 3, 3, 5, 5, 5, 6, 6, 7}},      // 64
    {65, 18, 696, {2, 3, 4, 5, 7, 9, 11, 12, 14, 15}},  // 65
}};

// Room for the library to read and write, should its structures be larger than a layout says.
constexpr std::size_t kSlotRoom = 256;
constexpr std::size_t kContextRoom = 2048;

struct Binding {
  const char* path = "libibverbs.so.1";
  const Layout* layout = nullptr;
  void* (*init_and_alloc_context)(ibv_device*, int, std::size_t, void*, std::uint32_t) = nullptr;
  void (*set_ops)(void*, void* const*) = nullptr;
  void (*uninit_context)(void*) = nullptr;
  ibv_context* (*open_device)(ibv_device*, void*) = nullptr;
};
Binding bound;

// The largest n among the library's symbol versions named `prefix` + n.
unsigned newest_version(const link_map& library, std::string_view prefix) {
  const char* strings = nullptr;
  const char* next = nullptr;
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    // The loader relocates only some of these.
    const ElfW(Addr) value = entry->d_un.d_ptr;
    const auto* address =
        reinterpret_cast<const char*>(value < library.l_addr ? value + library.l_addr : value);
    if (entry->d_tag == DT_STRTAB) strings = address;
    if (entry->d_tag == DT_VERDEF) next = address;
  }
  unsigned newest = 0;
  while (strings != nullptr && next != nullptr) {
    const auto* version = reinterpret_cast<const ElfW(Verdef)*>(next);
    const auto* first_name = reinterpret_cast<const ElfW(Verdaux)*>(next + version->vd_aux);
    const std::string_view name = strings + first_name->vda_name;
    if (name.starts_with(prefix)) {
      const auto number = std::strtoul(name.data() + prefix.size(), nullptr, 10);
      newest = std::max(newest, static_cast<unsigned>(number));
    }
    next = version->vd_next != 0 ? next + version->vd_next : nullptr;
  }
  return newest;
}

template <class Function>
void resolve(void* handle, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(handle, name.c_str()));
  if (function == nullptr) throw Error{ENOSYS, "it lacks " + name};
}

const Layout& identify(const link_map& library) {
  const unsigned private_version = newest_version(library, "IBVERBS_PRIVATE_");
  const unsigned public_version = newest_version(library, "IBVERBS_1.");
  for (const Layout& layout : kLayouts) {
    if (layout.private_version == private_version && layout.public_version == public_version) {
      return layout;
    }
  }
  throw Error{ENOSYS, "IBVERBS_PRIVATE_" + std::to_string(private_version) + " with IBVERBS_1." +
                          std::to_string(public_version) + " is an unknown interface"};
}

void refuse(const std::string& why) {
  std::fprintf(stderr, "libhbl: cannot work with %s: %s; rdma-core 36 to 65 are supported\n",
               bound.path, why.c_str());
}

std::size_t index_of(Slot slot) {
  const auto index = static_cast<unsigned>(slot);
  const auto run = std::upper_bound(kRuns.begin(), kRuns.end(), index) - kRuns.begin() - 1;
  return index + bound.layout->shifts[run];
}

// The library copies most operations into public structures, which shows where it read them.
bool landed(const Verb& verb, const verbs_context& context) {
  const auto is = [&](auto* mirror) { return reinterpret_cast<void*>(mirror) == verb.function; };
  const ibv_context_ops& ops = context.context.ops;
  switch (verb.slot) {
    case Slot::kAllocPd:
      return is(ops._compat_alloc_pd);
    case Slot::kAllocMw:
      return is(ops.alloc_mw);
    case Slot::kDeallocMw:
      return is(ops.dealloc_mw);
    case Slot::kDetachMcast:
      return is(ops._compat_detach_mcast);
    case Slot::kResizeCq:
      return is(ops._compat_resize_cq);
    case Slot::kCreateCq:
      return is(ops._compat_create_cq);
    case Slot::kCreateQpEx:
      return is(context.create_qp_ex);
    case Slot::kDeallocPd:
      return is(ops._compat_dealloc_pd);
    case Slot::kDestroyQp:
      return is(ops._compat_destroy_qp);
    case Slot::kModifyQp:
      return is(ops._compat_modify_qp);
    case Slot::kPostSend:
      return is(ops.post_send);
    case Slot::kQueryDeviceEx:
      return is(context.query_device_ex);
    case Slot::kQueryQp:
      return is(ops._compat_query_qp);
    case Slot::kRegMr:
      return is(ops._compat_reg_mr);
    case Slot::kPostSrqOps:
      return is(context.post_srq_ops);
    case Slot::kReqNotifyCq:
      return is(ops.req_notify_cq);
    default:
      return true;
  }
}

}  // namespace

void register_drivers(std::initializer_list<const DeviceOps*> drivers) try {
  void* handle = dlopen(bound.path, RTLD_NOW | RTLD_NOLOAD);
  link_map* library = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0) {
    throw Error{ENOSYS, "it is not loaded"};
  }
  bound.path = library->l_name;
  bound.layout = &identify(*library);
  resolve(handle, "_verbs_init_and_alloc_context", bound.init_and_alloc_context);
  resolve(handle, "verbs_set_ops", bound.set_ops);
  resolve(handle, "verbs_uninit_context", bound.uninit_context);
  resolve(handle, "verbs_open_device", bound.open_device);
  void (*register_ops)(const DeviceOps*) = nullptr;
  resolve(handle, "verbs_register_driver_" + std::to_string(bound.layout->private_version),
          register_ops);
  for (const DeviceOps* ops : drivers) register_ops(ops);
} catch (const Error& error) {
  refuse(error.why);
}

ibv_context* open_device(ibv_device* device, void* data) { return bound.open_device(device, data); }

ibv_context* new_context(ibv_device* device, int command_fd, std::span<const Verb> verbs) {
  auto* block = static_cast<char*>(bound.init_and_alloc_context(
      device, command_fd, kContextRoom, nullptr, formats::abi::hbl::kDriverId));
  if (block == nullptr) throw Error{ENOMEM};
  std::array<void*, kSlotRoom> slots{};
  for (const Verb& verb : verbs) slots[index_of(verb.slot)] = verb.function;
  bound.set_ops(block, slots.data());

  // A verbs_context grows at its front, so the header's version of it is found from the end.
  const std::size_t bytes = bound.layout->context_bytes;
  auto* context = reinterpret_cast<verbs_context*>(block + bytes - sizeof(verbs_context));
  if (context->sz == bytes && std::all_of(verbs.begin(), verbs.end(), [&](const Verb& verb) {
        return landed(verb, *context);
      })) {
    return &context->context;
  }
  bound.uninit_context(block);
  std::free(block);
  const std::string why = "its table of operations is not the one that its version stands for";
  refuse(why);
  throw Error{ENOSYS, why};
}

void delete_context(ibv_context* context) {
  void* block = verbs_context_of(context);
  bound.uninit_context(block);
  std::free(block);
}

void* verbs_context_of(ibv_context* context) {
  return reinterpret_cast<char*>(context + 1) - bound.layout->context_bytes;
}

void*& provider_data(ibv_context* context) { return *reinterpret_cast<void**>(context + 1); }

void mark_extended(ibv_qp_ex& qp) {
  // The word moved in releases 44 and 45, which no symbol marks: ask the library where it looks.
  constexpr std::uint8_t kExtended = 2;
  for (const std::size_t offset : {344, 352, 360}) {
    std::uint8_t& flags = reinterpret_cast<std::uint8_t*>(&qp)[offset];
    flags = kExtended;
    if (ibv_qp_to_qp_ex(&qp.qp_base) != nullptr) return;
    flags = 0;
  }
  throw Error{EOPNOTSUPP, "this libibverbs keeps a QP's flags in an unknown place"};
}

}  // namespace hblsim::provider::library
