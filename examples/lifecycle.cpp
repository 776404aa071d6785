// Makes every kind of object, reconnects a QP, and releases everything, whichever step fails. It
// moves no data. Since it never leaks by itself, what a checker finds under it is the provider's:
//
//   hblsim failpoints --provider DIR -- build/bin/lifecycle
#include <fcntl.h>
#include <infiniband/hbldv.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>

namespace {

constexpr std::uint8_t kPort = 1;
constexpr std::uint64_t kPortsMask = 0b110;  // ports 1 and 2
constexpr int kEntries = 16;

void check(int error, const char* step) {
  if (error != 0) throw std::system_error(error, std::generic_category(), step);
}

// A failed release leaves the object alive, so it is tried once more.
template <class T>
auto own(T* object, int (*release)(T*), const char* step) {
  if (object == nullptr) throw std::system_error(errno, std::generic_category(), step);
  const auto release_or_retry = [release](T* owned) {
    if (release(owned) != 0) release(owned);
  };
  return std::unique_ptr<T, decltype(release_or_retry)>(object, release_or_retry);
}

void connect_to_itself(ibv_qp* qp) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .path_mtu = IBV_MTU_4096, .port_num = kPort};
  check(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "INIT");
  hbldv_query_qp_attr hardware{};
  check(hbldv_query_qp(qp, &hardware), "hbldv_query_qp");
  attr.qp_state = IBV_QPS_RTR;
  attr.dest_qp_num = hardware.qp_num;
  attr.ah_attr.port_num = kPort;
  check(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        "RTR");
  attr.qp_state = IBV_QPS_RTS;
  check(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
        "RTS");
}

void use_every_object(ibv_device* device, int core_fd) {
  hbldv_ucontext_attr opening{kPortsMask, core_fd};
  const auto context = own(hbldv_open_device(device, &opening), ibv_close_device, "open");
  for (const std::uint32_t port : {1, 2}) {
    hbldv_port_ex_attr setup{.port_num = port};
    setup.wq_arr_attr[HBLDV_WQ_ARRAY_TYPE_GENERIC] = {4, kEntries, HBLDV_MEM_HOST};
    check(hbldv_set_port_ex(context.get(), &setup), "hbldv_set_port_ex");
  }

  const auto pd = own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd");
  hbldv_cq_attr on_port{kPort, HBLDV_CQ_TYPE_QP};
  const auto send_cq = own(hbldv_create_cq(context.get(), kEntries, nullptr, 0, &on_port),
                           ibv_destroy_cq, "hbldv_create_cq");
  const auto receive_cq = own(ibv_create_cq(context.get(), kEntries, nullptr, nullptr, 0),
                              ibv_destroy_cq, "ibv_create_cq");

  hbldv_usr_fifo_attr doorbells{.port_num = kPort};
  const auto fifo = own(hbldv_create_usr_fifo(context.get(), &doorbells), hbldv_destroy_usr_fifo,
                        "hbldv_create_usr_fifo");
  const std::array<std::uint8_t, 32> header{};
  hbldv_encap_attr tunnel{.tnl_hdr_ptr = reinterpret_cast<std::uintptr_t>(header.data()),
                          .tnl_hdr_size = header.size(),
                          .port_num = kPort,
                          .encap_type = HBLDV_ENCAP_TYPE_ENC_OVER_UDP};
  const auto encap =
      own(hbldv_create_encap(context.get(), &tunnel), hbldv_destroy_encap, "hbldv_create_encap");

  ibv_qp_init_attr shape{.send_cq = send_cq.get(),
                         .recv_cq = receive_cq.get(),
                         .cap = {.max_send_wr = kEntries},
                         .qp_type = IBV_QPT_RC};
  const auto qp = own(ibv_create_qp(pd.get(), &shape), ibv_destroy_qp, "ibv_create_qp");
  connect_to_itself(qp.get());
  ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
  check(ibv_modify_qp(qp.get(), &reset, IBV_QP_STATE), "RESET");
  connect_to_itself(qp.get());
}

}  // namespace

int main() {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(nullptr),
                                                                     ibv_free_device_list);
  try {
    for (ibv_device** device = devices.get(); device != nullptr && *device != nullptr; ++device) {
      if (std::string_view(ibv_get_device_name(*device)) != "hbl_0") continue;
      const int core_fd = open("/dev/accel/accel0", O_RDWR | O_CLOEXEC);
      check(core_fd < 0 ? errno : 0, "/dev/accel/accel0");
      use_every_object(*device, core_fd);
      return close(core_fd);
    }
    check(ENODEV, "hbl_0");
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "lifecycle: %s\n", error.what());
  }
  return 1;
}
