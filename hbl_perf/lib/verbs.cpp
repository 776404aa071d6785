#include "hbl_perf/lib/verbs.h"

#include <fcntl.h>

#include <charconv>
#include <chrono>
#include <cstring>

#include "hbl_perf/lib/file.h"

namespace hbl::verbs {
namespace {

Handle<ibv_context> open_card(unsigned card) {
  const std::string name = "hbl_" + std::to_string(card);
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                  ibv_free_device_list);
  for (ibv_device** device = list.get(); device != nullptr && *device != nullptr; ++device) {
    if (name == ibv_get_device_name(*device)) {
      return own(ibv_open_device(*device), ibv_close_device, "ibv_open_device");
    }
  }
  throw std::runtime_error("there is no device " + name + "; start this with hblsim run");
}

}  // namespace

Device::Device(unsigned card, int completions)
    : context(open_card(card)),
      pd(own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd")),
      cq(own(ibv_create_cq(context.get(), completions, nullptr, nullptr, 0), ibv_destroy_cq,
             "ibv_create_cq")) {
  check_call(ibv_query_gid(context.get(), kPort, 0, &gid), "ibv_query_gid");
}

ibv_wc Device::next_completion() const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(10);
  ibv_wc completion{};
  while (check_call(ibv_poll_cq(cq.get(), 1, &completion), "ibv_poll_cq") == 0) {
    if (Clock::now() > deadline) check(ETIMEDOUT, "waiting for a completion");
  }
  return completion;
}

ibv_wc Device::next_success() const {
  const ibv_wc completion = next_completion();
  if (completion.status == IBV_WC_SUCCESS) return completion;
  throw std::runtime_error(std::string("a request failed: ") +
                           ibv_wc_status_str(completion.status));
}

Region::Region(const Device& device, void* data, std::size_t bytes, int access)
    : mr_(own(ibv_reg_mr(device.pd.get(), data, bytes, access), ibv_dereg_mr, "ibv_reg_mr")) {}

ibv_qp_init_attr_ex Qp::defaults(const Device& device, ibv_qp_type type, std::uint32_t depth) {
  return {.send_cq = device.cq.get(),
          .recv_cq = device.cq.get(),
          .cap = {depth, depth, 1, 1},
          .qp_type = type,
          .comp_mask = IBV_QP_INIT_ATTR_PD,
          .pd = device.pd.get()};
}

Qp::Qp(const Device& device, ibv_qp_init_attr_ex attributes)
    : qp_(own(ibv_create_qp_ex(device.context.get(), &attributes), ibv_destroy_qp,
              "ibv_create_qp")),
      gid_(device.gid) {}

void Qp::connect(const Address& peer, const std::function<void(ibv_qp_attr&)>& adjust) const {
  ibv_qp_attr attr{
      .path_mtu = IBV_MTU_4096,
      .dest_qp_num = peer.qpn,
      .qp_access_flags = kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
      .ah_attr = {.grh = {.dgid = peer.gid, .hop_limit = 64}, .is_global = 1, .port_num = kPort},
      .max_rd_atomic = 16,
      .max_dest_rd_atomic = 16,
      .min_rnr_timer = 1,
      .port_num = kPort,
      .timeout = 14,
      .retry_cnt = 7,
      .rnr_retry = 7};
  if (adjust) adjust(attr);
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    check(ibv_modify_qp(get(), &attr, mask | IBV_QP_STATE), "ibv_modify_qp");
  };
  const int responder =
      qp_->qp_type != IBV_QPT_XRC_SEND ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0;
  const int requester = qp_->qp_type != IBV_QPT_XRC_RECV
                            ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC
                            : 0;
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | responder);
  move_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_SQ_PSN | requester);
}

void Qp::post(ibv_send_wr request, ibv_sge data) const {
  request.sg_list = &data;
  request.num_sge = 1;
  request.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(get(), &request, &refused), "ibv_post_send");
}

void connect(const Qp& one, const Qp& other) {
  one.connect(other.address());
  other.connect(one.address());
}

ibv_send_wr rdma(ibv_wr_opcode opcode, std::uint64_t remote_address, std::uint32_t rkey) {
  return {.opcode = opcode, .wr = {.rdma = {remote_address, rkey}}};
}

Handle<ibv_xrcd> open_xrc_domain(const Device& device, const char* path) {
  const File file(check_call(open(path, O_RDONLY | O_CLOEXEC), path));
  ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file.fd(), O_CREAT};
  return own(ibv_open_xrcd(device.context.get(), &attr), ibv_close_xrcd, "ibv_open_xrcd");
}

Handle<ibv_srq> make_srq(const Device& device, std::uint32_t entries, ibv_xrcd* domain) {
  ibv_srq_init_attr_ex attr{.attr = {entries, 1},
                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                            .srq_type = domain != nullptr ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
                            .pd = device.pd.get(),
                            .xrcd = domain,
                            .cq = device.cq.get()};
  if (domain != nullptr) attr.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
  return own(ibv_create_srq_ex(device.context.get(), &attr), ibv_destroy_srq, "ibv_create_srq");
}

void post_receive(ibv_srq* srq, std::uint64_t wr_id, ibv_sge buffer) {
  ibv_recv_wr request{wr_id, nullptr, &buffer, 1};
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_srq_recv(srq, &request, &refused), "ibv_post_srq_recv");
}

unsigned parse_count(const char* name, const char* text, unsigned most) {
  unsigned value = 0;
  const char* const end = text + std::strlen(text);
  if (std::from_chars(text, end, value).ptr != end || value < 1 || value > most) {
    throw std::invalid_argument(std::string(name) + " is '" + text + "', but must be 1 to " +
                                std::to_string(most));
  }
  return value;
}

}  // namespace hbl::verbs
