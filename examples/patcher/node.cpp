#include "node.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <chrono>
#include <ranges>
#include <stdexcept>

#include "formats/gaudi3.h"
#include "formats/queues.h"

namespace example {
namespace {

namespace accel = hblsim::formats::abi::accel;
using hbl::check;
using hbl::check_call;
using hbl::own;

constexpr std::uint64_t kRegisterBase = 0x0300'007F'E000'0000;

std::uint8_t verbs_port(unsigned port) { return static_cast<std::uint8_t>(port + 1); }

hbl::File open_accel(unsigned index) {
  const std::string path = "/dev/accel/accel" + std::to_string(index);
  return hbl::File(check_call(open(path.c_str(), O_RDWR | O_CLOEXEC), path.c_str()));
}

hbl::Handle<ibv_context> open_nic(unsigned index, const hbl::File& compute) {
  const std::string name = "hbl_" + std::to_string(index);
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(hlibv_get_device_list(nullptr),
                                                                  hlibv_free_device_list);
  ibv_device** device = list.get();
  while (device != nullptr && *device != nullptr && name != hlibv_get_device_name(*device))
    ++device;
  if (device == nullptr || *device == nullptr) throw std::runtime_error("there is no " + name);
  hbldv_ucontext_attr attr{.core_fd = compute.fd()};
  return own(hbldv_open_device(*device, &attr), hlibv_close_device, name.c_str());
}

void modify(ibv_qp* qp, ibv_qp_attr attr, int mask, hbldv_qp_attr hardware) {
  hardware.caps = HBLDV_QP_CAP_COLL;
  check(hbldv_modify_qp(qp, &attr, IBV_QP_STATE | mask, &hardware), "hbldv_modify_qp");
}

}  // namespace

Node::Node(unsigned index, Cables its_cables, hbldv_mem_id wq_memory)
    : cables(std::move(its_cables)),
      accel_(open_accel(index)),
      context_(open_nic(index, accel_)),
      pd_(own(hlibv_alloc_pd(context_.get()), hlibv_dealloc_pd, "hlibv_alloc_pd")) {
  hbldv_coll_qp_attr where{};
  for (const auto& [port, cable] : cables) {
    hbldv_port_ex_attr attr{.caps = HBLDV_PORT_CAP_ADVANCED, .port_num = verbs_port(port)};
    attr.wq_arr_attr[HBLDV_WQ_ARRAY_TYPE_COLLECTIVE] = {2, kWqEntries, wq_memory};
    check(hbldv_set_port_ex(context_.get(), &attr), "hbldv_set_port_ex");
    hbldv_cq_attr cq{verbs_port(port), HBLDV_CQ_TYPE_QP};
    ports_.emplace(port, Port{own(hbldv_create_cq(context_.get(), 64, nullptr, 0, &cq),
                                  hlibv_destroy_cq, "hbldv_create_cq")});
    where.ports_mask |= std::uint64_t{1} << verbs_port(port);
  }
  // One id stands for a QP on each port.
  for (const Role role : {kReceive, kSend}) {
    hbldv_coll_qp reserved{};
    check(hbldv_reserve_coll_qps(pd_.get(), &where, &reserved), "hbldv_reserve_coll_qps");
    ids_[role] = reserved.qp_num;
    for (const auto& [port, cable] : cables) make_qp(port, role);
  }
  map_sync_object();
}

Node::~Node() {
  for (accel::MemoryArgs& args : std::views::reverse(releases_))
    ioctl(accel_.fd(), accel::drm_request(accel::Ioctl::kMemory), &args);
}

void Node::make_qp(unsigned port, Role role) {
  Port& owner = ports_.at(port);
  ibv_qp_init_attr attr{.send_cq = owner.cq.get(),
                        .recv_cq = owner.cq.get(),
                        .cap = {kWqEntries, kWqEntries, 1, 1},
                        .qp_type = IBV_QPT_RC};
  owner.qps.push_back(own(hlibv_create_qp(pd_.get(), &attr), hlibv_destroy_qp, "hlibv_create_qp"));
  hbldv_query_port_attr facts{};
  check(hbldv_query_port(context_.get(), verbs_port(port), &facts), "hbldv_query_port");
  modify(owner.qps.back().get(), {.qp_state = IBV_QPS_INIT, .port_num = verbs_port(port)},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
         {.qp_num_hint = ids_[role] + facts.coll_qps_offset,
          .wq_type = role == kSend ? HBLDV_WQ_SEND_RDV : HBLDV_WQ_RECV_RDV});
}

void Node::connect(unsigned port, const Node& peer) {
  const Cable& cable = cables.at(port);
  for (const Role role : {kReceive, kSend}) {
    ibv_qp* const near = ports_.at(port).qps[role].get();
    ibv_qp_attr attr{.qp_state = IBV_QPS_RTR};
    attr.path_mtu = static_cast<ibv_mtu>(HBL_IB_MTU_8192);
    attr.dest_qp_num = peer.qp(cable.peer_port, role == kSend ? kReceive : kSend).qp_num;
    attr.ah_attr.port_num = verbs_port(port);
    modify(near, attr,
           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
           {});
    modify(near, {.qp_state = IBV_QPS_RTS, .timeout = 13},
           IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
               IBV_QP_MAX_QP_RD_ATOMIC,
           {.dest_wq_size = kWqEntries,
            .priority = 1,
            .coll_lag_idx = static_cast<std::uint8_t>(cable.lag_index),
            .coll_last_in_lag = cable.lag_index + 1 == kLagSize,
            .coll_lag_size = kLagSize});
  }
}

hbldv_query_qp_attr Node::qp(unsigned port, Role role) const {
  hbldv_query_qp_attr attr{};
  check(hbldv_query_qp(ports_.at(port).qps[role].get(), &attr), "hbldv_query_qp");
  return attr;
}

hbl::Handle<hbldv_usr_fifo> Node::make_fifo(unsigned port, hbldv_usr_fifo_type type,
                                            unsigned macro_ports) const {
  hbldv_usr_fifo_attr attr{.port_num = verbs_port(port),
                           .usr_fifo_type = type,
                           .dir_dup_mask = static_cast<std::uint8_t>(macro_ports)};
  return own(hbldv_create_usr_fifo(context_.get(), &attr), hbldv_destroy_usr_fifo,
             "hbldv_create_usr_fifo");
}

accel::MemoryArgs Node::request(accel::MemoryArgs args) {
  check_call(ioctl(accel_.fd(), accel::drm_request(accel::Ioctl::kMemory), &args), "MEMORY ioctl");
  return args;
}

std::uint64_t Node::map(const accel::MemoryArgs& args) {
  const std::uint64_t address = request(args).address;
  releases_.push_back({.address = address, .op = accel::MemoryOp::kUnmap});
  return address;
}

std::uint64_t Node::map(std::span<std::uint32_t> host) {
  return map({.map_host = {reinterpret_cast<std::uintptr_t>(host.data()), 0, host.size_bytes()},
              .op = accel::MemoryOp::kMap,
              .flags = accel::memory_flag::kUserPointer});
}

std::uint64_t Node::allocate(std::uint64_t bytes) {
  const std::uint64_t handle = request({.alloc = {bytes}, .op = accel::MemoryOp::kAlloc}).handle;
  releases_.push_back({.handle = handle, .op = accel::MemoryOp::kFree});
  return map({.map_device = {.handle = handle}, .op = accel::MemoryOp::kMap});
}

void Node::map_sync_object() {
  const std::uint64_t address =
      kRegisterBase + hblsim::formats::gaudi3::sync_object_address(kSyncManager, 0, 0);
  const auto block = request({.address = address, .op = accel::MemoryOp::kMapBlock}).block;
  void* const words = mmap(nullptr, block.size, PROT_READ | PROT_WRITE, MAP_SHARED, accel_.fd(),
                           static_cast<off_t>(block.mmap_offset));
  if (words == MAP_FAILED) check(errno, "mapping a sync manager");
  sync_object_ = static_cast<std::uint32_t*>(words);
}

void Node::await_signals(unsigned count) {
  using std::chrono::steady_clock;
  signals_ = (signals_ + count) & hblsim::formats::sync_word::kValue.mask();
  const auto deadline = steady_clock::now() + std::chrono::seconds(1);
  for (unsigned spins = 1; *sync_object_ != signals_; ++spins) {
    if (spins % 256 == 0 && steady_clock::now() > deadline) check(ETIMEDOUT, "awaiting signals");
  }
}

}  // namespace example
