#include "tests/linux/checks.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace hblsim::test {

void say(const std::string& name, const std::string& answer) {
  std::printf("%s: %s\n", name.c_str(), answer.c_str());
}

void say(const std::string& name, long long answer) { say(name, std::to_string(answer)); }

std::string code(int error) {
  if (error == 0) return "ok";
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : std::to_string(error);
}

std::string octal(unsigned value) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%#o", value);
  return text.data();
}

void require(bool done, const char* step) {
  if (done) return;
  std::perror(step);
  std::exit(2);
}

char* new_pages(std::size_t count) {
  void* pages =
      mmap(nullptr, count * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "mmap");
  return static_cast<char*>(pages);
}

ibv_context* open_card() {
  ibv_device** devices = need(ibv_get_device_list(nullptr), "ibv_get_device_list");
  ibv_device** device = devices;
  while (std::strcmp(ibv_get_device_name(need(*device, "hbl_0")), "hbl_0") != 0) ++device;
  ibv_context* context = need(ibv_open_device(*device), "ibv_open_device");
  ibv_free_device_list(devices);
  return context;
}

int mask_for(ibv_qp_state state) {
  if (state == IBV_QPS_INIT) {
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  }
  if (state == IBV_QPS_RTR) {
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  if (state != IBV_QPS_RTS) return IBV_QP_STATE;
  return IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
         IBV_QP_MAX_QP_RD_ATOMIC;
}

Card::Card()
    : pd(need(ibv_alloc_pd(context), "ibv_alloc_pd")),
      mr(need(ibv_reg_mr(pd, buffer, kPage, kWritable), "ibv_reg_mr")),
      channel(need(ibv_create_comp_channel(context), "ibv_create_comp_channel")),
      cq(need(ibv_create_cq(context, 64, this, channel, 0), "ibv_create_cq")),
      requester(new_qp()),
      responder(new_qp()) {
  require(ibv_query_device(context, &limits) == 0, "ibv_query_device");
  address = {.grh = {.hop_limit = 64}, .is_global = 1, .port_num = 1};
  for (ibv_global_route& route = address.grh;; ++route.sgid_index) {
    require(ibv_query_gid(context, 1, route.sgid_index, &route.dgid) == 0, "an IPv4 GID");
    if (route.dgid.global.subnet_prefix == 0) break;
  }
  advance(requester, responder, IBV_QPS_RTS);
  advance(responder, requester, IBV_QPS_RTS);
}

Card::~Card() {
  require(ibv_destroy_qp(requester) == 0 && ibv_destroy_qp(responder) == 0 &&
              ibv_destroy_cq(cq) == 0 && ibv_destroy_comp_channel(channel) == 0 &&
              ibv_dereg_mr(mr) == 0 && ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0,
          "closing the card");
}

ibv_qp_init_attr Card::qp_attributes(ibv_qp_type type) const {
  return {.send_cq = cq, .recv_cq = cq, .cap = {16, 16, 1, 1, 0}, .qp_type = type};
}

ibv_qp* Card::new_qp(ibv_qp_type type) const {
  ibv_qp_init_attr attributes = qp_attributes(type);
  return need(ibv_create_qp(pd, &attributes), "ibv_create_qp");
}

ibv_qp_attr Card::path_to(const ibv_qp* peer, ibv_qp_state state) const {
  return {.qp_state = state,
          .path_mtu = IBV_MTU_1024,
          .rq_psn = 5,
          .sq_psn = 5,
          .dest_qp_num = peer->qp_num,
          .qp_access_flags = kWritable | IBV_ACCESS_REMOTE_READ,
          .ah_attr = address,
          .max_rd_atomic = 1,
          .max_dest_rd_atomic = 1,
          .min_rnr_timer = 12,
          .port_num = 1,
          .timeout = 18,
          .retry_cnt = 6,
          .rnr_retry = 5};
}

void Card::advance(ibv_qp* qp, const ibv_qp* peer, ibv_qp_state state) const {
  for (const ibv_qp_state next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, state}) {
    if (qp->state == state) return;
    ibv_qp_attr attributes = path_to(peer, next);
    require(ibv_modify_qp(qp, &attributes, mask_for(next)) == 0, "ibv_modify_qp");
  }
}

ibv_wc_status Card::transfer(ibv_wr_opcode opcode, const void* remote, std::uint32_t rkey,
                             unsigned flags) const {
  ibv_sge piece{reinterpret_cast<std::uintptr_t>(buffer), 8, mr->lkey};
  ibv_send_wr request{.sg_list = &piece,
                      .num_sge = 1,
                      .opcode = opcode,
                      .send_flags = IBV_SEND_SIGNALED | flags,
                      .wr = {.rdma = {reinterpret_cast<std::uintptr_t>(remote), rkey}}};
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(requester, &request, &refused) == 0, "ibv_post_send");
  return await();
}

ibv_wc_status Card::await() const {
  ibv_wc completion{};
  while (ibv_poll_cq(cq, 1, &completion) == 0) continue;
  return completion.status;
}

}  // namespace hblsim::test

int main(int argc, char** argv) {
  using namespace hblsim::test;
  if (argc == 4 && std::strcmp(argv[1], "--walk") == 0) {
    walk(std::stoi(argv[2]), std::stoi(argv[3]));
    return 0;
  }
  require(argc == 2, "usage: linux_checks PCI_FUNCTION | --walk FIRST_SEED EPISODES");
  // Root's rights would lift the limit on locked memory, and allow controlled qkeys and low ports.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> rights{};
  syscall(SYS_capget, &header, rights.data());
  rights[0].effective &= ~(1U << CAP_IPC_LOCK | 1U << CAP_NET_RAW | 1U << CAP_NET_BIND_SERVICE);
  require(syscall(SYS_capset, &header, rights.data()) == 0, "capset");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  check_objects();
  check_qp_states();
  check_ioctls();
  check_cm_commands();
  check_cm_addresses();
  check_cm_connections();
  check_descriptors();
  check_memory();
  check_trees(argv[1]);
  check_paths();
}
