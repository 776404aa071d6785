// Gaudi2 and Gaudi3, through the hbl and accel drivers.
#include "formats/abi/hbl.h"
#include "formats/queues.h"
#include "testbench/driver/work_request.h"
#include "tests/fuzz/end.h"

namespace hblsim::fuzz {
namespace {

namespace opcode = formats::opcode;
using formats::abi::hbl::WqType;
using test::Blob;
using test::Fields;
using test::Reply;

constexpr u64 kPage = 4096;
constexpr u64 kCqEntries = 8;

class GaudiEnd : public End {
 public:
  GaudiEnd(World& world, unsigned card, Choices& choices)
      : End(world, {card, choices.flag() ? first_external_port(world) : 0}),
        chip_(world.chip),
        client_(*guest, card),
        port_(place.port + 1),
        wide_(choices.flag()),
        entries_(choices.pick({32U, 4U, 16U})),
        measured_(choices.flag() && place.port != 0),
        mtu_(choices.pick({6U, 3U})),
        timeout_(choices.pick({13U, 1U, 3U, 0U})) {
    const WqType served =
        choices.pick({WqType::kWrite, WqType::kReadRendezvousEndpoint, WqType::kSendRendezvous});
    wq_type_ = card == 1 ? served : WqType::kWrite;
    const bool back_pressure = choices.rarely() && entries_ == 32;
    guest->write(Guest::kSpare, formats::bytes_of(bench::sync_object_address(chip_.chip, 9)));

    must({client_.open_nodes()});
    must(client_.get_context());
    must(client_.set_port(port_, {{9, 1, wide_},
                                  {160, 8, Guest::kSpare},
                                  {168, 4, back_pressure},
                                  {190, 1, choices.rarely()}}));
    pd_ = must(client_.alloc_pd()).handle;
    cq_ = must(client_.create_cq(port_, kCqEntries));
    cq_index_ = client_.map(cq_.driver.at(8, 8), kPage);
    cq_page_ = client_.map(cq_.driver.at(16, 8), kPage);
    fifo_ = open_fifo(false);
    if (measured_) {
      must(client_.create_cq(port_, 16, {{4, 1, 1}}));
      congestion_fifo_ = open_fifo(true);
    }
    qp_ = must(client_.create_qp(pd_, cq_.handle, cq_.handle, entries_)).handle;
    qpn = static_cast<std::uint32_t>(must(modify(qp_, test::kInit)).driver.at(24, 4));
    buffer = must(map_buffer()).handle;
    if (choices.flag()) device_buffer_ = must(map_device_memory()).handle;
  }

  void connect(const End& peer) override {
    address_ = {{84, 4, peer.qpn}};
    if (place.port != 0)
      address_.insert(address_.end(), {{8, 8, gid_tail(peer.place)}, {24, 1, 3}, {30, 1, 1}});
    must(modify(qp_, test::kRtr));
    const Blob rings = must(modify(qp_, test::kRts)).driver;
    send_ring_ = client_.map(rings.at(0, 8), rings.at(16, 4));
    receive_ring_ = client_.map(rings.at(8, 8), rings.at(20, 4));
  }

  void request(Choices& choices) override {
    const unsigned handle = choices.below(12);
    const unsigned port = choices.flag() ? choices.below(26) : port_;
    switch (choices.below(14)) {
      case 0:
        return void(
            client_.set_port(port, {{8, 1, 1 + choices.below(2)}, {160, 8, Guest::kSpare}}));
      case 1:
        return void(client_.create_cq(port, choices.number<std::uint32_t>(),
                                      {{4, 1, choices.flag()}, {5, 1, choices.flag()}}));
      case 2:
        return void(client_.create_qp(pd_, cq_.handle, handle, choices.usually(entries_)));
      case 3:
        return void(client_.create_fifo(port, {{16, 1, choices.flag()}}));
      case 4:
        return void(client_.create_encap(port, {{0, 8, Guest::kSpare}}));
      case 5:
        return void(choices.flag() ? client_.destroy_fifo(handle) : client_.destroy_encap(handle));
      case 6:
        return void(choices.flag() ? client_.query_port_ex(port) : client_.query_qp(handle));
      case 7:
        return void(choices.flag() ? map_device_memory() : map_buffer());
      case 8: {
        const u64 subject = choices.pick<u64>(
            {handle, buffer, device_buffer_, chip_.register_base + choices.number()});
        return void(client_.memory(
            choices.below(8),
            {{0, 8, subject}, {8, 8, choices.number()}, {16, 8, choices.usually<u64>(0)}}));
      }
      case 9: {
        const Blob info(24, {{0, 8, Guest::kSpare},
                             {8, 4, choices.usually(1024U)},
                             {12, 4, choices.below(48)},
                             {16, 4, port}});
        guest->write(Guest::kSpare, Blob(24, {{0, 8, Guest::kBuffer},
                                              {8, 8, choices.usually(Guest::kBuffer)},
                                              {16, 8, choices.number()}})
                                        .bytes);
        const int fd = choices.flag() ? static_cast<int>(handle) : client_.accel_fd;
        return void(guest->ioctl(fd, choices.pick({0xC018'6440U, 0xC018'4801U}), info.address()));
      }
      case 10:
        return void(modify(qp_, static_cast<test::QpState>(choices.below(8))));
      default:
        for (unsigned state = choices.below(4); state <= test::kRts; ++state)
          modify(handle, static_cast<test::QpState>(state));
    }
  }

  void post(Choices& choices, const End& peer) override {
    // The card reads an entry again each time that it resends.
    if (choices.rarely())
      return choices.spoil({send_ring_ + (pi_ - 1) % entries_ * send_bytes(), send_bytes()});
    bench::Entries entries =
        bench::encode(chip_.chip, choose_work(choices, peer), pi_ % entries_, rendezvous_);
    choices.perhaps_spoil(std::span(entries.send).first(send_bytes()));
    if (choices.rarely()) choices.spoil(entries.receive);
    // The peer of a rendezvous sender writes the rest.
    const bool shared = wq_type_ == WqType::kSendRendezvous;
    std::memcpy(send_ring_ + pi_ % entries_ * send_bytes(), entries.send.data(),
                shared ? formats::swqe::kInlineOffset : send_bytes());
    std::memcpy(receive_ring_ + pi_ % entries_ * sizeof entries.receive, entries.receive.data(),
                sizeof entries.receive);
    const auto code = formats::get(entries.send, formats::swqe::kOpcode);
    if (code == opcode::kWriteRendezvous || code == opcode::kReadRendezvous) ++rendezvous_;
    ++pi_;
  }

  void ring(Choices& choices) override {
    using formats::place;
    namespace doorbell = formats::doorbell;
    const std::uint32_t pi = chip_.chip == Chip::kGaudi2 ? pi_ % entries_ : pi_;
    u64 word = place(doorbell::kQpn, qpn) | place(doorbell::kPi, choices.usually(pi));
    if (choices.rarely()) choices.spoil(raw(word));
    guest->store(fifo_, word, 8);
    if (!measured_ || !choices.flag()) return;
    guest->store(congestion_fifo_, choices.any<u64>(), 8);
    guest->store(congestion_fifo_ + 8,
                 choices.number<std::uint16_t>() | u64{choices.usually(qpn)} << 32 |
                     u64{choices.below(16)} << 56,
                 8);
  }

  void consume(Choices& choices) override {
    const u64 count = choices.usually(*reinterpret_cast<const std::uint32_t*>(cq_index_));
    std::uint8_t* const slot = cq_page_ + cq_.driver.at(24, 4);
    if (chip_.chip != Chip::kGaudi2) return guest->store(slot, count, 4);
    guest->store(slot, count << 32 | choices.usually(cq_.driver.at(28, 4)), 8);
  }

  std::uint8_t* register_page(Choices& choices) override {
    return choices.flag() ? cq_page_ : fifo_ - reinterpret_cast<u64>(fifo_) % kPage;
  }

  PacketHeader first_write() const override {
    return {.destination_qpn = qpn, .address = buffer, .message_bytes = 64, .payload_bytes = 64};
  }
  test::Client& client() override { return client_; }

 private:
  std::uint32_t send_bytes() const {
    return wide_ ? std::uint32_t{formats::swqe::kWideBytes} : std::uint32_t{formats::swqe::kBytes};
  }

  std::uint8_t* open_fifo(bool congestion) {
    const Blob fifo = must(client_.create_fifo(port_, {{16, 1, congestion}})).driver;
    return client_.map(fifo.at(8, 8), kPage) + fifo.at(20, 4);
  }

  Reply map_buffer() {
    return client_.map_host(reinterpret_cast<const void*>(Guest::kBuffer), Guest::kBufferBytes);
  }
  Reply map_device_memory() {
    return client_.memory(2, {{8, 8, client_.memory(0, {{0, 8, Guest::kBufferBytes}}).handle}});
  }

  Reply modify(u64 qp, test::QpState to) {
    Fields core = address_;
    core.insert(core.end(), {{98, 1, mtu_}, {105, 1, timeout_}});
    const bool writes = wq_type_ == WqType::kWrite && chip_.chip == Chip::kGaudi2;
    return client_.modify_qp(qp, to, port_, core,
                             {{8, 4, measured_ ? 4U : 0U},
                              {16, 4, writes ? 0 : entries_},
                              {21, 1, static_cast<u64>(wq_type_)},
                              {23, 1, measured_},
                              {31, 1, wide_}});
  }

  u64 choose_address(Choices& choices) const {
    const u64 base = device_buffer_ != 0 && choices.flag() ? device_buffer_ : buffer;
    return base + choices.usually<u64>(choices.below(256) * 256);
  }

  bench::WorkRequest choose_work(Choices& choices, const End& peer) const {
    bench::WorkRequest work{.opcode = choices.flag() ? choices.below(10) : opcode::kWrite,
                            .local = choose_address(choices),
                            .remote = static_cast<const GaudiEnd&>(peer).choose_address(choices),
                            .size = choices.usually(choices.pick({64U, 16U, 1024U, 20000U}))};
    const unsigned extras = choices.below(256);
    work.cqe = (extras & 1) == 0;
    work.remote_cqe = (extras & 2) != 0;
    if ((extras & 4) != 0) work.local_sync = work.remote_sync = choices.below(16);
    if ((extras & 0x18) == 0x18) {
      namespace reduction = formats::reduction;
      work.reduction = {static_cast<reduction::Type>(choices.below(14)),
                        static_cast<reduction::Operation>(choices.below(8)),
                        static_cast<reduction::Rounding>(choices.below(4))};
      work.down_convert = static_cast<reduction::DownConvert>(choices.below(4));
      guest->write(Guest::kBuffer + (work.local - buffer), formats::bytes_of(choices.any<u64>()));
    }
    if ((extras & 0xE0) == 0xE0) {
      work.size = send_bytes() - std::uint32_t{formats::swqe::kInlineOffset};
      work.inline_data.assign(work.size, 1);
    }
    if (work.opcode == opcode::kWriteRendezvous)
      work.size = !wide_ ? 16 : (chip_.chip == Chip::kGaudi2 ? 48 : 28);
    if (work.opcode == opcode::kFetchAdd) work.size = 0;
    if (work.opcode == opcode::kLocalStride || work.opcode == opcode::kStride ||
        work.opcode == opcode::kDualStride) {
      work.size = std::min(work.size, 1024U);
      for (auto& stride : work.stride.strides) stride = choices.usually(64U);
      for (auto& count : work.stride.counts) count = choices.usually<std::uint16_t>(2);
      work.stride.run_bytes = choices.usually(16U);
    }
    return work;
  }

  const ChipFacts& chip_;
  test::Client client_;
  const unsigned port_;
  const bool wide_;
  const std::uint32_t entries_;
  const bool measured_;  // it uses congestion control
  const unsigned mtu_;
  const unsigned timeout_;
  WqType wq_type_;
  Fields address_;
  u64 pd_ = 0;
  u64 qp_ = 0;
  u64 device_buffer_ = 0;
  Reply cq_;
  std::uint8_t* cq_index_ = nullptr;
  std::uint8_t* cq_page_ = nullptr;
  std::uint8_t* fifo_ = nullptr;
  std::uint8_t* congestion_fifo_ = nullptr;
  std::uint8_t* send_ring_ = nullptr;
  std::uint8_t* receive_ring_ = nullptr;
  std::uint32_t pi_ = 0;
  std::uint32_t rendezvous_ = 0;
};

}  // namespace

std::unique_ptr<End> make_gaudi_end(World& world, unsigned card, Choices& choices) {
  return std::make_unique<GaudiEnd>(world, card, choices);
}

}  // namespace hblsim::fuzz
