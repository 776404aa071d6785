// Two cards in one process, with RDMA writes from the near one to the far one.
#pragma once

#include <infiniband/verbs.h>

enum { kQps = 4, kBytes = 20000 };

struct End {
  struct ibv_context* context;
  struct ibv_pd* pd;
  struct ibv_mr* region;
  struct ibv_cq* cqs[kQps];
  struct ibv_qp* qps[kQps];
  volatile uint8_t (*buffers)[kBytes];
};

extern struct End near;
extern struct End far;

void connect_both(void);
// Of the QP's whole buffer.
void post_write(intptr_t qp, uint8_t fill);
enum ibv_wc_status await_completion(intptr_t qp);
