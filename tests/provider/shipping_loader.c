/* Loads the shipping ABI at run time, through one handle, and looks up the names that it is given.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/hbldv.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/provider/check.h"

#define FIND(name) ((__typeof__(&(name)))find(library, #name))

static void* find(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == NULL) fprintf(stderr, "%s is missing\n", name);
  CHECK(function != NULL);
  return function;
}

int main(int argc, char** argv) {
  char path[4096];
  snprintf(path, sizeof path, "%s/libhbl.so", getenv("RDMA_CORE_LIB"));
  void* library = dlopen(path, RTLD_LOCAL | RTLD_NOW);
  CHECK(library != NULL);
  for (int i = 1; i < argc; ++i) find(library, argv[i]);

  struct ibv_device** devices = FIND(hlibv_get_device_list)(NULL);
  CHECK(devices != NULL);
  struct hbldv_ucontext_attr attr = {.core_fd = open("/dev/accel/accel0", O_RDWR)};
  struct ibv_context* context = FIND(hbldv_open_device)(devices[0], &attr);
  struct hbldv_device_attr device;
  CHECK(FIND(hbldv_query_device)(context, &device) == 0);
  int (*gid_type)(struct ibv_context*, uint8_t, unsigned, unsigned*) =
      find(library, "hlibv_query_gid_type");
  printf("all %lx; GID types ", device.hw_ports_mask);
  for (unsigned index = 0; index < 5; ++index) {
    unsigned type = 9;
    CHECK(gid_type(context, 9, index, &type) == 0);
    printf("%u", type);
  }
  CHECK(FIND(hlibv_close_device)(context) == 0);
  FIND(hlibv_free_device_list)(devices);
  return 0;
}
