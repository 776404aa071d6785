/* A program of the shipping ABI. It prints what it learns of card 0, and how its calls end. */
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/hbldv.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "tests/provider/check.h"

static void print_interfaces(void) {
  struct ifaddrs* list = NULL;
  CHECK(getifaddrs(&list) == 0);
  const int any_socket = socket(AF_INET, SOCK_DGRAM, 0);
  for (const struct ifaddrs* entry = list; entry != NULL; entry = entry->ifa_next) {
    if (entry->ifa_addr == NULL || entry->ifa_addr->sa_family != AF_PACKET) continue;
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_data = (char*)&info};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", entry->ifa_name);
    if (ioctl(any_socket, SIOCETHTOOL, &request) != 0) continue;
    const unsigned char* mac = ((const struct sockaddr_ll*)entry->ifa_addr)->sll_addr;
    printf("%s: %s at %s, MAC %02x..%02x:%02x\n", entry->ifa_name, info.driver, info.bus_info,
           mac[0], mac[4], mac[5]);
  }
  close(any_socket);
  freeifaddrs(list);
}

static uint64_t raw_clock_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void check_time_sync(int accel) {
  uint64_t times[2];
  uint64_t request[3] = {(uintptr_t)times, sizeof times | 10ULL << 32, 0};
  const uint64_t before = raw_clock_ns();
  CHECK(ioctl(accel, 0xC0186440, request) == 0);
  CHECK(before <= times[1] && times[1] <= raw_clock_ns());
}

/* On port 2, which is the odd one of its macro. */
static void use_collective_qp(struct ibv_context* context, struct ibv_pd* pd) {
  struct hbldv_port_ex_attr port = {.caps = HBLDV_PORT_CAP_ADVANCED, .port_num = 2};
  port.wq_arr_attr[HBLDV_WQ_ARRAY_TYPE_COLLECTIVE] =
      (struct hbldv_wq_array_attr){4, 32, HBLDV_MEM_HOST, HBLDV_SWQE_GRAN_32B};
  struct hbldv_query_port_attr limits;
  struct hbldv_coll_qp id;
  CHECK(hbldv_set_port_ex(context, &port) == 0 && hbldv_query_port(context, 2, &limits) == 0);
  CHECK(hbldv_reserve_coll_qps(pd, &(struct hbldv_coll_qp_attr){0}, &id) == 0);

  struct ibv_cq* cq = hbldv_create_cq(context, 16, NULL, 0, &(struct hbldv_cq_attr){.port_num = 2});
  struct ibv_qp_init_attr init = {
      .send_cq = cq, .recv_cq = cq, .cap.max_send_wr = 32, .qp_type = IBV_QPT_RC};
  struct ibv_qp* qp = hlibv_create_qp(pd, &init);
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 2};
  struct hbldv_qp_attr more = {.caps = HBLDV_QP_CAP_COLL,
                               .qp_num_hint = id.qp_num + limits.coll_qps_offset,
                               .wq_type = HBLDV_WQ_WRITE};
  struct hbldv_query_qp_attr made;
  CHECK(hbldv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                        &more) == 0);
  CHECK(hbldv_query_qp(qp, &made) == 0);
  struct hbldv_usr_fifo_attr wanted = {
      .port_num = 2, .usr_fifo_type = HBLDV_USR_FIFO_TYPE_COLL_DIR_OPS_LONG, .dir_dup_mask = 3};
  struct hbldv_usr_fifo* fifo = hbldv_create_usr_fifo(context, &wanted);
  CHECK(fifo != NULL);
  printf("id %u is QP %u; FIFO of %u bytes\n", id.qp_num, made.qp_num, fifo->size);

  more.caps = HBLDV_QP_CAP_MIGRATE;
  CHECK(hbldv_modify_qp(qp, &attr, IBV_QP_STATE, &more) == EOPNOTSUPP &&
        hbldv_migrate_qp(qp) == EOPNOTSUPP);
  CHECK(hbldv_destroy_usr_fifo(fifo) == 0 && hlibv_destroy_qp(qp) == 0 &&
        hlibv_destroy_cq(cq) == 0);
}

int main(void) {
  struct ibv_device** devices = hlibv_get_device_list(NULL);
  CHECK(devices != NULL);
  struct hbldv_ucontext_attr attr = {.core_fd = open("/dev/accel/accel0", O_RDWR)};
  struct ibv_context* context = hbldv_open_device(devices[0], &attr);
  struct hbldv_device_attr device;
  struct ibv_port_attr port;
  CHECK(hbldv_query_device(context, &device) == 0 && hlibv_query_port(context, 1, &port) == 0);
  printf("caps %lx, %d ports, external %lx, all %lx, port 1 is %s\n", device.caps, device.num_ports,
         device.ext_ports_mask, device.hw_ports_mask, hlibv_port_state_str(port.state));
  print_interfaces();
  check_time_sync(attr.core_fd);

  struct ibv_pd* pd = hlibv_alloc_pd(context);
  if ((device.caps & HBLDV_DEVICE_ATTR_CAP_COLL) != 0) use_collective_qp(context, pd);
  CHECK(hlibv_dealloc_pd(pd) == 0 && hlibv_close_device(context) == 0);
  hlibv_free_device_list(devices);
  return 0;
}
