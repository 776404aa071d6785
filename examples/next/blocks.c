// Sends numbered blocks over a connection of rdma_cm, and checks each one that arrives.
// Build: cc blocks.c -o blocks -lrdmacm -libverbs
// Run:   blocks server ADDRESS, and blocks client ADDRESS
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kBlocks = 100, kBytes = 1024 };
static unsigned char blocks[kBlocks][kBytes];

static void need(int done, const char* step) {
  if (done) return;
  perror(step);
  exit(1);
}

static void await(int (*get)(struct rdma_cm_id*, struct ibv_wc*), struct rdma_cm_id* id) {
  struct ibv_wc completion;
  need(get(id, &completion) == 1, "waiting for a completion");
  if (completion.status == IBV_WC_SUCCESS) return;
  fprintf(stderr, "a transfer failed: %s\n", ibv_wc_status_str(completion.status));
  exit(1);
}

static int receive_blocks(struct rdma_cm_id* id, struct ibv_mr* mr) {
  for (int i = 0; i < kBlocks; ++i)
    need(rdma_post_recv(id, NULL, blocks[i], kBytes, mr) == 0, "rdma_post_recv");
  need(rdma_accept(id, NULL) == 0, "rdma_accept");

  int wrong = 0;
  for (int i = 0; i < kBlocks; ++i) {
    await(rdma_get_recv_comp, id);
    if (blocks[i][0] == i && blocks[i][kBytes - 1] == i) continue;
    printf("block %d holds the data of block %d\n", i, blocks[i][0]);
    ++wrong;
  }
  printf("%d blocks, %d wrong\n", kBlocks, wrong);
  // The last acknowledgement may be lost, so the QP stays until the client has finished.
  struct rdma_cm_event* event = NULL;
  need(rdma_get_cm_event(id->channel, &event) == 0, "rdma_get_cm_event");
  rdma_ack_cm_event(event);
  return wrong != 0;
}

static int send_blocks(struct rdma_cm_id* id, struct ibv_mr* mr) {
  need(rdma_connect(id, NULL) == 0, "rdma_connect");
  for (int i = 0; i < kBlocks; ++i) {
    memset(blocks[0], i, kBytes);
    need(rdma_post_send(id, NULL, blocks[0], kBytes, mr, IBV_SEND_SIGNALED) == 0, "rdma_post_send");
    await(rdma_get_send_comp, id);
    usleep(100);  // stands for computing the next block
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 3) return fputs("usage: blocks server|client ADDRESS\n", stderr), 2;
  const int server = strcmp(argv[1], "server") == 0;
  struct rdma_addrinfo hints = {.ai_flags = server ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* address = NULL;
  need(rdma_getaddrinfo(argv[2], "7471", &hints, &address) == 0, "rdma_getaddrinfo");
  struct ibv_qp_init_attr queues = {.cap = {kBlocks, kBlocks, 1, 1, 0}};
  struct rdma_cm_id* first = NULL;
  need(rdma_create_ep(&first, address, NULL, &queues) == 0, "rdma_create_ep");
  rdma_freeaddrinfo(address);

  struct rdma_cm_id* id = first;
  if (server) need(rdma_listen(first, 1) == 0 && rdma_get_request(first, &id) == 0, "listening");
  struct ibv_mr* mr = rdma_reg_msgs(id, blocks, sizeof blocks);
  need(mr != NULL, "rdma_reg_msgs");
  const int status = server ? receive_blocks(id, mr) : send_blocks(id, mr);

  rdma_dereg_mr(mr);
  rdma_destroy_ep(id);  // which disconnects
  if (server) rdma_destroy_ep(first);
  return status;
}
