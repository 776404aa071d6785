#include "driver_shim/kernel/next/management_qp.h"

namespace hblsim::kernel::next {
namespace {

namespace mad = formats::mad;
using hw::doorbell::Kind;

// Linux's sizes.
constexpr std::uint32_t kSends = 128;
constexpr std::uint32_t kReceives = 512;
constexpr std::uint32_t kCompletions = 2 * kReceives;

// No context is user 0, and no MR has key 0, which is valid only in the kernel's ASID.
constexpr unsigned kKernelUser = 0;
constexpr std::uint32_t kKernelKey = 0;

using Grh = formats::Bytes<40>;

// An IPv6 header, or an IPv4 one in the second half.
MadRoute route_in(const Grh& grh) {
  const auto gid = [&](unsigned byte, unsigned bytes) {
    Gid address{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
    std::copy_n(&grh.at(byte), bytes, address.end() - bytes);
    return address;
  };
  if (grh[0] >> 4 != 6) return {gid(32, 4), gid(36, 4), grh[21], grh[28]};
  return {gid(8, 16), gid(24, 16), mad::get<std::uint8_t>(grh, {0, 8, 4}), grh[7]};
}

}  // namespace

struct ManagementQp::Memory {
  struct Received {
    Grh grh;
    mad::Mad mad;
  };

  std::array<hw::SendWqe, kSends> send_ring;
  std::array<hw::ReceiveWqe, kReceives> receive_ring;
  std::array<hw::Cqe, kCompletions> cq_ring;
  std::array<mad::Mad, kSends> sent;
  std::array<Received, kReceives> received;
  std::uint32_t cq_pi;
};

ManagementQp::ManagementQp(NextDriver& device, unsigned port)
    : device_(device), port_(port), pages_(device.machine().memory.allocate(sizeof(Memory))) {
  constexpr unsigned kAsid = formats::regs::kKernelAsid;
  Memory& own = memory();
  const std::uint32_t queue = kFirstQueue + port;
  const CardLink::Window registers = device.registers();
  registers.write(regs::kKeySetup,
                  {kKernelKey, 1, kAsid, regs::access::kLocalWrite, 0, ~std::uint64_t{0}, 0});
  registers.write(regs::kCqSetup, {queue, kKernelUser, bus_address(&own.cq_ring), kCompletions,
                                   bus_address(&own.cq_pi)});
  registers.write(regs::kReceiveQueueSetup,
                  {queue, kKernelUser, kAsid, bus_address(&own.receive_ring), kReceives});
  for (const regs::QpState state :
       {regs::QpState::kInit, regs::QpState::kRtr, regs::QpState::kRts}) {
    registers.write(regs::kQpSetup, {.qpn = mad::kQpn,
                                     .port = port,
                                     .state = static_cast<unsigned>(state),
                                     .type = static_cast<unsigned>(regs::QpType::kUd),
                                     .user = kKernelUser,
                                     .asid = kAsid,
                                     .send_address = bus_address(&own.send_ring),
                                     .send_entries = kSends,
                                     .signal_all = 1,
                                     .send_cq = queue,
                                     .receive_cq = queue,
                                     .receive_queue = queue,
                                     .qkey = mad::kQkey,
                                     .mtu_bytes = mad::kBytes});
  }
  // Receives complete in order, so each entry is written once and posted again and again.
  for (std::uint32_t i = 0; i < kReceives; ++i) {
    own.receive_ring[i] = {
        .sge_count = 1,
        .sges = {{{bus_address(&own.received[i]), sizeof(Memory::Received), kKernelKey}}}};
  }
  ring(Kind::kReceive, kReceives);
  ring(Kind::kArm, 0);
}

ManagementQp::Memory& ManagementQp::memory() const {
  return *reinterpret_cast<Memory*>(pages_.bytes.data());
}

std::uint64_t ManagementQp::bus_address(const void* part) const {
  return pages_.bus_address + (static_cast<const std::uint8_t*>(part) - pages_.bytes.data());
}

void ManagementQp::ring(Kind kind, std::uint32_t index) const {
  namespace doorbell = hw::doorbell;
  const std::uint64_t subject =
      kind == Kind::kSend ? place(doorbell::kNumber, mad::kQpn) | place(doorbell::kPort, port_ + 1)
                          : place(doorbell::kNumber, kFirstQueue + port_);
  const std::uint64_t word = subject | place(doorbell::kKind, static_cast<unsigned>(kind)) |
                             place(doorbell::kIndex, index);
  device_.board().link.store(regs::doorbell_page(kKernelUser), bytes_of(word));
}

void ManagementQp::send(const MadRoute& route, const mad::Mad& mad) {
  unposted_.emplace_back(route, mad);
  post_sends();
}

void ManagementQp::post_sends() {
  const std::uint32_t before = sends_posted_;
  for (; !unposted_.empty() && sends_posted_ - sends_done_ < kSends; unposted_.pop_front()) {
    const auto& [route, mad] = unposted_.front();
    const Destination to = resolve(device_.machine(), route.destination);
    const std::uint32_t slot = sends_posted_++ % kSends;
    const mad::Mad& buffer = memory().sent[slot] = mad;
    const std::uint64_t header = std::uint64_t{route.hop_limit} << 8 | route.traffic_class;
    memory().send_ring[slot] = {
        .opcode = hw::Opcode::kSend,
        .sge_count = 1,
        .ip_kinds = formats::ip::Kinds::of(formats::ip::kind_of(route.source),
                                           formats::ip::kind_of(route.destination)),
        .remote_number = mad::kQpn,
        .datagram = {header << 48 | to.mac, to.ipv4, mad::kQkey},
        .sges = {{{bus_address(&buffer), mad::kBytes, kKernelKey}}}};
  }
  if (sends_posted_ != before) ring(Kind::kSend, sends_posted_);
}

void ManagementQp::poll(const std::function<void(const MadRoute&, const mad::Mad&)>& take) {
  const Memory& own = memory();
  const std::uint32_t before = receives_done_;
  for (; ((own.cq_pi - cq_ci_) & hw::kIndexMask) != 0; ++cq_ci_) {
    const hw::Cqe& cqe = own.cq_ring[cq_ci_ % kCompletions];
    if (cqe.source == hw::Source::kSendRing) {
      ++sends_done_;
      continue;
    }
    const Memory::Received& buffer = own.received[receives_done_++ % kReceives];
    if (cqe.status == hw::Status::kSuccess && cqe.bytes == sizeof buffer) {
      take(route_in(buffer.grh), buffer.mad);
    }
  }
  post_sends();
  if (receives_done_ != before) ring(Kind::kReceive, receives_done_ + kReceives);
  ring(Kind::kArm, cq_ci_);
}

MadPort* NextDriver::mad_port(unsigned port) {
  std::unique_ptr<MadPort>& started = mad_ports_[ManagementQp::kFirstQueue + port];
  if (!started) started = std::make_unique<ManagementQp>(*this, port);
  return started.get();
}

}  // namespace hblsim::kernel::next
