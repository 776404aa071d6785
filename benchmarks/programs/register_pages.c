// register_pages MAPPINGS: makes so many mappings, and then registers 1,000 pages, one at a time.
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { kRegions = 1000 };
static const size_t kPageBytes = 4096;

static int fail(const char* what) {
  perror(what);
  return 1;
}

int main(int argc, char** argv) {
  // Neighbours differ in protection, or Linux would merge them.
  for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; --i) {
    const int protection = i % 2 == 0 ? PROT_READ : PROT_NONE;
    if (mmap(NULL, kPageBytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
      return fail("mmap");
  }
  struct ibv_device** const devices = ibv_get_device_list(NULL);
  struct ibv_context* const context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
  struct ibv_pd* const domain = context ? ibv_alloc_pd(context) : NULL;
  char* const pages = aligned_alloc(kPageBytes, kRegions * kPageBytes);
  if (!domain || !pages) return fail("set-up");

  const unsigned access = IBV_ACCESS_LOCAL_WRITE;
  static struct ibv_mr* regions[kRegions];
  for (size_t i = 0; i < kRegions; ++i) {
    regions[i] = ibv_reg_mr(domain, pages + i * kPageBytes, kPageBytes, access);
    if (!regions[i]) return fail("ibv_reg_mr");
  }
  for (size_t i = 0; i < kRegions; ++i) ibv_dereg_mr(regions[i]);
  ibv_dealloc_pd(domain);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  free(pages);
  return 0;
}
