// A verbs program in C: one RDMA write from the first Gaudi to the second, checked byte for byte.
#include <infiniband/hbldv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                      \
  do {                                                          \
    if (!(condition)) {                                         \
      fprintf(stderr, "verbs_write: failed: %s\n", #condition); \
      exit(1);                                                  \
    }                                                           \
  } while (0)

enum { kPort = 1, kBytes = 1 << 18 };

struct End {
  struct ibv_context* context;
  struct ibv_pd* pd;
  struct ibv_mr* mr;
  struct ibv_cq* cq;
  struct ibv_qp* qp;
};

static struct End open_end(struct ibv_device* device, void* buffer) {
  REQUIRE(hbldv_is_supported(device));
  struct End end = {.context = ibv_open_device(device)};
  REQUIRE(end.context);
  end.pd = ibv_alloc_pd(end.context);
  REQUIRE(end.pd);
  end.mr = ibv_reg_mr(end.pd, buffer, kBytes, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  end.cq = ibv_create_cq(end.context, 16, NULL, NULL, 0);
  REQUIRE(end.mr && end.cq);
  struct ibv_qp_init_attr init = {.send_cq = end.cq,
                                  .recv_cq = end.cq,
                                  .cap = {.max_send_wr = 16, .max_send_sge = 1},
                                  .qp_type = IBV_QPT_RC};
  end.qp = ibv_create_qp(end.pd, &init);
  REQUIRE(end.qp);
  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_INIT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .port_num = kPort};
  REQUIRE(!ibv_modify_qp(end.qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  return end;
}

static void connect_to(struct ibv_qp* qp, const struct ibv_qp* peer) {
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                             .path_mtu = IBV_MTU_4096,
                             .dest_qp_num = peer->qp_num,
                             .ah_attr = {.port_num = kPort},
                             .timeout = 5};
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  attr.qp_state = IBV_QPS_RTS;
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void close_end(struct End end) {
  REQUIRE(!ibv_destroy_qp(end.qp) && !ibv_destroy_cq(end.cq) && !ibv_dereg_mr(end.mr));
  REQUIRE(!ibv_dealloc_pd(end.pd) && !ibv_close_device(end.context));
}

int main(void) {
  static unsigned char source[kBytes];
  static unsigned char destination[kBytes];
  for (size_t i = 0; i < kBytes; ++i) source[i] = (unsigned char)(i % 251 + 1);

  int count = 0;
  struct ibv_device** devices = ibv_get_device_list(&count);
  REQUIRE(devices && count >= 2);
  const struct End sender = open_end(devices[0], source);
  const struct End receiver = open_end(devices[1], destination);
  ibv_free_device_list(devices);
  connect_to(sender.qp, receiver.qp);
  connect_to(receiver.qp, sender.qp);

  struct ibv_sge piece = {(uintptr_t)source, kBytes, sender.mr->lkey};
  struct ibv_send_wr request = {.sg_list = &piece,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.rdma = {(uintptr_t)destination, receiver.mr->rkey}};
  struct ibv_send_wr* refused = NULL;
  REQUIRE(!ibv_post_send(sender.qp, &request, &refused));
  struct ibv_wc completion;
  int polled = 0;
  while (polled == 0) polled = ibv_poll_cq(sender.cq, 1, &completion);
  REQUIRE(polled == 1 && completion.status == IBV_WC_SUCCESS);
  REQUIRE(memcmp(source, destination, kBytes) == 0);

  close_end(sender);
  close_end(receiver);
  printf("%d bytes verified\n", kBytes);
  return 0;
}
