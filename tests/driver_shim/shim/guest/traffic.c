// RDMA writes through the standard verbs, from the first card to the second.
#include "tests/driver_shim/shim/guest/traffic.h"

#include <signal.h>

#include "tests/driver_shim/shim/guest/case.h"

// What the other end needs to know.
struct Address {
  uint32_t qpns[kQps];
  uint32_t key;
  uint64_t buffers;
  union ibv_gid gid;
};

struct End near;
struct End far;
static struct Address target;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct Address open_end(struct End* end, const char* name) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  for (struct ibv_device** device = devices; device && *device; ++device) {
    if (strcmp((*device)->name, name) == 0) end->context = ibv_open_device(*device);
  }
  CHECK(end->context);
  ibv_free_device_list(devices);
  end->pd = ibv_alloc_pd(end->context);
  // The edges of pages and of page-table lines affect timing, so they are the same in every build.
  // Valgrind would not align a static array so.
  void* buffers = aligned_alloc(1 << 21, 1 << 21);
  CHECK(buffers);
  end->buffers = memset(buffers, 0, (size_t)kQps * kBytes);
  end->region = ibv_reg_mr(end->pd, buffers, (size_t)kQps * kBytes,
                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  CHECK(end->region);
  struct Address address = {.key = end->region->rkey, .buffers = (uintptr_t)end->buffers};
  CHECK(ibv_query_gid(end->context, 1, 0, &address.gid) == 0);
  for (int i = 0; i < kQps; ++i) {
    end->cqs[i] = ibv_create_cq(end->context, 16, NULL, NULL, 0);
    struct ibv_qp_init_attr wanted = {.send_cq = end->cqs[i],
                                      .recv_cq = end->cqs[i],
                                      .cap = {16, 1, 1, 1, 0},
                                      .qp_type = IBV_QPT_RC};
    end->qps[i] = ibv_create_qp(end->pd, &wanted);
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    CHECK(end->qps[i] &&
          ibv_modify_qp(end->qps[i], &attributes,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    address.qpns[i] = end->qps[i]->qp_num;
  }
  return address;
}

static void connect_end(struct End* end, const struct Address* peer) {
  for (int i = 0; i < kQps; ++i) {
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .path_mtu = IBV_MTU_4096,
                                     .dest_qp_num = peer->qpns[i],
                                     .ah_attr = {.is_global = 1, .port_num = 1},
                                     .timeout = 10,
                                     .retry_cnt = 7};
    attributes.ah_attr.grh.dgid = peer->gid;
    CHECK(ibv_modify_qp(end->qps[i], &attributes,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
    attributes.qp_state = IBV_QPS_RTS;
    CHECK(ibv_modify_qp(end->qps[i], &attributes,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
  }
}

void connect_both(void) {
  const struct Address source = open_end(&near, "hbl_0");
  target = open_end(&far, "hbl_1");
  connect_end(&near, &target);
  connect_end(&far, &source);
}

void post_write(intptr_t qp, uint8_t fill) {
  memset((void*)near.buffers[qp], fill, kBytes);
  struct ibv_sge piece = {(uintptr_t)near.buffers[qp], kBytes, near.region->lkey};
  struct ibv_send_wr request = {.sg_list = &piece,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.rdma = {target.buffers + qp * kBytes, target.key}};
  struct ibv_send_wr* refused = NULL;
  CHECK(ibv_post_send(near.qps[qp], &request, &refused) == 0);
}

__attribute__((noinline)) enum ibv_wc_status await_completion(intptr_t qp) {
  struct ibv_wc completion;
  while (ibv_poll_cq(near.cqs[qp], 1, &completion) == 0) continue;
  return completion.status;
}

static void* write_and_check(void* number) {
  const intptr_t qp = (intptr_t)number;
  for (uint8_t round = 1; round <= 20; ++round) {
    pthread_mutex_lock(&lock);
    post_write(qp, round);
    pthread_mutex_unlock(&lock);
    while (qp % 2 == 1 && far.buffers[qp][kBytes - 1] != round) continue;
    CHECK(await_completion(qp) == IBV_WC_SUCCESS && far.buffers[qp][0] == round);
  }
  return NULL;
}

CASE(one_thread) {
  connect_both();
  write_and_check((void*)0);
}

CASE(one_spinning_thread) {
  connect_both();
  write_and_check((void*)1);
}

CASE(four_threads) {
  connect_both();
  in_four_threads(write_and_check);
}

CASE(overflow) {
  connect_both();
  volatile char* block = malloc(strlen(argument) + 8);
  block[8] = (char)ibv_poll_cq(near.cqs[0], 0, NULL);
  free((void*)block);
}

CASE(crash) {
  connect_both();
  *(volatile char*)argument = 0;  // a string constant
}

CASE(peer_is_killed) {
  int up[2];
  int down[2];
  CHECK(pipe(up) == 0 && pipe(down) == 0);
  const pid_t peer = fork();
  struct Address own = open_end(&near, peer == 0 ? "hbl_1" : "hbl_0");
  CHECK(write(peer == 0 ? up[1] : down[1], &own, sizeof own) == sizeof own);
  CHECK(read(peer == 0 ? down[0] : up[0], &target, sizeof target) == sizeof target);
  connect_end(&near, &target);
  if (peer == 0) pause();

  usleep(1000);
  post_write(0, 1);
  CHECK(await_completion(0) == IBV_WC_SUCCESS);
  post_write(0, 2);
  usleep(2);
  CHECK(kill(peer, SIGKILL) == 0 && finish_process(peer) == 128 + SIGKILL);
  enum ibv_wc_status status = await_completion(0);
  for (uint8_t fill = 3; status == IBV_WC_SUCCESS; status = await_completion(0)) {
    sleep(1);
    post_write(0, fill);
  }
  printf("the write ended with: %s\n", ibv_wc_status_str(status));
  open_end(&far, "hbl_1");
}

// The child has the second card. Returns what fork did.
static pid_t fork_connected(uint8_t fill) {
  int up[2];
  int down[2];
  CHECK(pipe(up) == 0 && pipe(down) == 0);
  const pid_t child = fork();
  struct Address own = open_end(&near, child == 0 ? "hbl_1" : "hbl_0");
  memset((void*)near.buffers, fill, (size_t)kQps * kBytes);
  CHECK(write(child == 0 ? up[1] : down[1], &own, sizeof own) == sizeof own);
  CHECK(read(child == 0 ? down[0] : up[0], &target, sizeof target) == sizeof target);
  connect_end(&near, &target);
  return child;
}

CASE(receiver_dies_of_an_alarm) {
  for (int delay_us = 1000; delay_us < 1020; ++delay_us) {
    const pid_t receiver = fork_connected(0);
    if (receiver == 0) {
      ualarm((useconds_t)delay_us, 0);
      pause();
    }
    usleep(1000);
    for (int qp = 0; qp < kQps; ++qp) post_write(qp, 1);
    sleep(1);
    CHECK(finish_process(receiver) == 128 + SIGALRM);
    CHECK(ibv_close_device(near.context) == 0);
  }
}

// A board would keep the dead program's pages. What must not arrive is anything else.
CASE(sender_is_killed) {
  enum { kOld = 0xA5, kNew = 7 };
  int partial = 0;
  for (int delay_us = 0; delay_us < 10; ++delay_us) {
    const pid_t sender = fork_connected(kOld);
    if (sender == 0) {
      usleep(1000);
      for (int qp = 0; qp < kQps; ++qp) post_write(qp, kNew);
      usleep((useconds_t)delay_us);
      raise(SIGKILL);
    }
    CHECK(finish_process(sender) == 128 + SIGKILL);
    sleep(1);
    int arrived = 0;
    for (int i = 0; i < kQps * kBytes; ++i) {
      const uint8_t byte = near.buffers[i / kBytes][i % kBytes];
      CHECK(byte == kOld || byte == kNew);
      arrived += byte == kNew;
    }
    partial += arrived > 0 && arrived < kQps * kBytes;
    CHECK(ibv_close_device(near.context) == 0);
  }
  CHECK(partial > 0);
}

CASE(killed_while_closing) {
  const pid_t child = fork();
  if (child == 0) {
    const struct Address own = open_end(&near, "hbl_0");
    connect_end(&near, &own);
    ibv_close_device(near.context);  // which waits seconds for its QPs to drain
    _exit(0);
  }
  sleep(1);
  CHECK(kill(child, SIGKILL) == 0 && finish_process(child) == 128 + SIGKILL);
  open_end(&near, "hbl_0");
}
