// The functions of libibverbshl that do more than jump to libibverbs.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>

namespace {

// Both ABIs have one soname and one symbol version, so the loader takes either without a word.
bool upstream_libhbl_is_loaded() {
  void* libhbl = dlopen("libhbl.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (libhbl == nullptr) return false;
  const bool upstream = dlsym(libhbl, "hbldv_reserve_coll_qps") == nullptr;
  dlclose(libhbl);
  return upstream;
}

}  // namespace

extern "C" ibv_device** hlibv_get_device_list(int* count) {
  ibv_device** list = ibv_get_device_list(count);  // which may load a provider
  if (list == nullptr || !upstream_libhbl_is_loaded()) return list;
  std::fputs(
      "libibverbshl: this program uses the shipping ABI, but the libhbl.so.1 that is loaded has "
      "the upstream one; under hblsim, give --provider shipping\n",
      stderr);
  ibv_free_device_list(list);
  if (count != nullptr) *count = 0;
  errno = ELIBBAD;
  return nullptr;
}

// In libibverbs this is private, so its symbol version changes between releases. `type` is as
// sysfs has it: 0 for InfiniBand, RoCE v1 or an empty slot, and 1 for RoCE v2.
extern "C" int hlibv_query_gid_type(ibv_context* context, std::uint8_t port, unsigned index,
                                    unsigned* type) {
  ibv_gid_entry entry{};
  const int error = ibv_query_gid_ex(context, port, index, &entry, 0);
  if (error != 0 && error != ENODATA) {
    errno = error;
    return -1;
  }
  *type = error == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return 0;
}
