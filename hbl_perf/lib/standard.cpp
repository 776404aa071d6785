#include "hbl_perf/lib/standard.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>

#include "hbl_perf/lib/verbs.h"

namespace hbl::transport {
namespace {

class StandardDevice final : public Device {
 public:
  explicit StandardDevice(unsigned index) : opened(index, 4) {
    check(ibv_query_device(opened.context.get(), &limits), "ibv_query_device");
    const bool gaudi = abi::generation_of(limits.vendor_part_id).has_value();
    features_ = {.remote_cqes = !gaudi, .internal_ports = gaudi, .max_mtu = 4096};
    port_count_ = limits.phys_port_cnt;
  }

  ibv_context* context() const override { return opened.context.get(); }
  std::unique_ptr<Buffer> make_buffer(Memory kind, std::size_t bytes) const override;
  std::unique_ptr<Port> make_port(unsigned number, const PortSize& size) const override;

  verbs::Device opened;
  ibv_device_attr limits{};
};

class StandardBuffer final : public Buffer {
 public:
  StandardBuffer(const StandardDevice& device, Memory kind, std::size_t bytes)
      : Buffer(kind, bytes),
        region_(device.opened, pages().data(), pages().size(), verbs::kWritable) {
    address_ = region_.address();
    keys_ = {region_.whole().lkey, region_.rkey()};
  }

 private:
  verbs::Region region_;
};

class StandardPort final : public Port {
 public:
  StandardPort(const StandardDevice& device, unsigned number, const PortSize& size)
      : Port(device, number, size),
        opened(device.opened),
        gid(device.is_external(number) ? device.ipv4_gid(number) : ibv_gid_entry{}),
        cq(own(ibv_create_cq(device.context(), cq_entries(device.limits), nullptr, nullptr, 0),
               ibv_destroy_cq, "ibv_create_cq")) {}

  std::unique_ptr<QueuePair> make_qp() override;
  void poll() override;

  const verbs::Device& opened;
  ibv_gid_entry gid;
  Handle<ibv_cq> cq;

 private:
  // Room for all that can be outstanding, since an overrun is an error in verbs.
  int cq_entries(const ibv_device_attr& limits) const {
    const std::uint64_t most =
        std::uint64_t{size().qps} * (size().wq_entries + size().receive_entries);
    return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(most), limits.max_cqe));
  }
};

class StandardQp final : public QueuePair {
 public:
  explicit StandardQp(StandardPort& port)
      : QueuePair(port), gid_index_(port.gid.gid_index), qp_(port.opened, attributes(port)) {
    set_endpoint({qp_.get()->qp_num, port.gid.gid});
  }

  void take(const ibv_wc& completion) {
    if (completion.status != IBV_WC_SUCCESS) {
      throw std::runtime_error("a write failed on " + port().name() + ", QP " +
                               std::to_string(completion.qp_num) + ": " +
                               ibv_wc_status_str(completion.status));
    }
    if (completion.opcode == IBV_WC_RDMA_WRITE) {
      note_completed(completion.wr_id);
      return;
    }
    note_received(ntohl(completion.imm_data));
    const std::uint32_t half = port().size().receive_entries / 2;
    if (received() % half == 0) post_receives(half);
  }

 private:
  static ibv_qp_init_attr_ex attributes(const StandardPort& port) {
    ibv_qp_init_attr_ex attr = verbs::Qp::defaults(port.opened, IBV_QPT_RC, port.size().wq_entries);
    attr.send_cq = attr.recv_cq = port.cq.get();
    attr.cap.max_recv_wr = port.size().receive_entries;
    return attr;
  }

  std::uint32_t start(const Endpoint& peer, const Path& path) override {
    qp_.connect({peer.gid, peer.qpn}, [&](ibv_qp_attr& attr) {
      attr.port_num = attr.ah_attr.port_num = static_cast<std::uint8_t>(port().number());
      attr.ah_attr.grh.sgid_index = static_cast<std::uint8_t>(gid_index_);
      attr.path_mtu = static_cast<ibv_mtu>(IBV_MTU_256 + std::countr_zero(path.mtu / 256));
      attr.timeout = path.timeout;
      constexpr std::uint8_t kEcnCapable = 2;  // which turns DCQCN on
      if (!path.cc.empty()) attr.ah_attr.grh.traffic_class = kEcnCapable;
    });
    if (port().device().features().remote_cqes) post_receives(port().size().receive_entries);
    return port().size().wq_entries;
  }

  void push(const Write& write, Keys keys) override {
    if (write.add_fp32 || write.add_bf16)
      throw std::invalid_argument("standard verbs have no write that adds");
    ibv_send_wr& request = requests_.emplace_back(
        verbs::rdma(write.remote_cqe ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, write.remote,
                    keys.remote));
    request.wr_id = posted();
    request.num_sge = 1;
    request.send_flags = write.local_cqe ? IBV_SEND_SIGNALED : 0;
    request.imm_data = htonl(write.tag);
    sources_.push_back({write.local, write.size, keys.local});
  }

  // One list takes one doorbell.
  void ring_doorbell() override {
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      requests_[i].sg_list = &sources_[i];
      if (i != 0) requests_[i - 1].next = &requests_[i];
    }
    ibv_send_wr* refused = nullptr;
    check(ibv_post_send(qp_.get(), requests_.data(), &refused), "ibv_post_send");
    requests_.clear();
    sources_.clear();
  }

  void post_receives(std::uint32_t count) {
    std::vector<ibv_recv_wr> list(count);
    for (std::uint32_t i = 1; i < count; ++i) list[i - 1].next = &list[i];
    ibv_recv_wr* refused = nullptr;
    check(ibv_post_recv(qp_.get(), list.data(), &refused), "ibv_post_recv");
  }

  std::uint32_t gid_index_;
  verbs::Qp qp_;
  std::vector<ibv_send_wr> requests_;  // since the last doorbell
  std::vector<ibv_sge> sources_;
};

std::unique_ptr<Buffer> StandardDevice::make_buffer(Memory kind, std::size_t bytes) const {
  if (kind == Memory::kDevice) throw std::invalid_argument("standard verbs reach only host memory");
  return std::make_unique<StandardBuffer>(*this, kind, bytes);
}

std::unique_ptr<Port> StandardDevice::make_port(unsigned number, const PortSize& size) const {
  return std::make_unique<StandardPort>(*this, number, size);
}

std::unique_ptr<QueuePair> StandardPort::make_qp() { return std::make_unique<StandardQp>(*this); }

void StandardPort::poll() {
  constexpr int kBatch = 32;
  std::array<ibv_wc, kBatch> completions;
  for (int count = kBatch; count == kBatch;) {
    count = check_call(ibv_poll_cq(cq.get(), kBatch, completions.data()), "ibv_poll_cq");
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      if (QueuePair* qp = find_qp(completion.qp_num))
        static_cast<StandardQp*>(qp)->take(completion);
    }
  }
}

}  // namespace

std::unique_ptr<Device> open_standard(unsigned index) {
  return std::make_unique<StandardDevice>(index);
}

}  // namespace hbl::transport
