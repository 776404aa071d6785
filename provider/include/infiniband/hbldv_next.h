/*
 * What hbldv_query_device tells about `next`, hblsim's imagined successor to Gaudi. No such chip
 * exists, and no vendor's library has these bits. Every other direct verb fails on it with
 * EOPNOTSUPP: it is driven through standard verbs alone.
 */
#ifndef INFINIBAND_HBLDV_NEXT_H
#define INFINIBAND_HBLDV_NEXT_H

#include <infiniband/hbldv.h>

/* Bits of hbldv_device_attr.caps. The rest mean something only where the first is set. */
enum hbldv_next_caps {
  HBLDV_NEXT_CAP_PRESENT = 1 << 16,
  HBLDV_NEXT_CAP_RDMA_READ = 1 << 17,
  HBLDV_NEXT_CAP_RDMA_WRITE = 1 << 18, /* with or without an immediate */
  HBLDV_NEXT_CAP_ATOMICS = 1 << 19,
  HBLDV_NEXT_CAP_XRC = 1 << 20,
  HBLDV_NEXT_CAP_TAG_MATCHING = 1 << 21,
  HBLDV_NEXT_CAP_UC = 1 << 22,
  HBLDV_NEXT_CAP_MEMORY_WINDOWS = 1 << 23, /* both types, with both kinds of invalidation */
  HBLDV_NEXT_CAP_REREGISTRATION = 1 << 24,
  HBLDV_NEXT_CAP_ZERO_LENGTH_REGIONS = 1 << 25,
  HBLDV_NEXT_CAP_ZERO_BASED_REGIONS = 1 << 26,
  HBLDV_NEXT_CAP_MULTICAST = 1 << 27,
  HBLDV_NEXT_CAP_RESIZE = 1 << 28,       /* of CQs and SRQs */
  HBLDV_NEXT_CAP_TRAFFIC_CLASS = 1 << 29 /* and the hop limit */
};

#endif
