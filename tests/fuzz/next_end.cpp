// The `next` chip, through its driver.
#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "formats/abi/next.h"
#include "formats/next/registers.h"
#include "tests/fuzz/end.h"

namespace hblsim::fuzz {
namespace {

namespace abi = formats::abi::next;
namespace hw = formats::next;
using hw::doorbell::Kind;
using hw::regs::QpType;
using test::Attr;
using test::Blob;
using test::Reply;

constexpr std::uint32_t kEntries = 8;
constexpr std::uint32_t kQkey = 7;
constexpr u64 kPage = 4096;

template <class T>
Blob blob_of(T value) {
  Blob blob;
  blob.bytes.assign(raw(value).begin(), raw(value).end());
  return blob;
}
template <class T>
T from(const Blob& blob) {
  T value;
  std::memcpy(&value, blob.bytes.data(), sizeof value);
  return value;
}

class NextEnd : public End {
 public:
  NextEnd(World& world, unsigned card, Choices& choices)
      : End(world, {card, first_external_port(world)}),
        client_(*guest, card),
        type_(choices.pick({QpType::kRc, QpType::kRc, QpType::kUd,
                            card == 0 ? QpType::kXrcSend : QpType::kXrcReceive})),
        settings_{.qkey = kQkey,
                  .rq_psn = choices.pick({0U, 0xFF'FFFEU}),
                  .qp_access_flags = 15,
                  .path_mtu = choices.pick<std::uint8_t>({5, 1, 3}),
                  .max_rd_atomic = choices.pick<std::uint8_t>({4, 1}),
                  .max_dest_rd_atomic = 4,
                  .min_rnr_timer = 1,
                  .port_num = static_cast<std::uint8_t>(place.port + 1),
                  .timeout = choices.pick<std::uint8_t>({1, 14, 0}),
                  .retry_cnt = choices.pick<std::uint8_t>({7, 0, 1}),
                  .rnr_retry = choices.pick<std::uint8_t>({7, 0, 1})} {
    settings_.sq_psn = settings_.rq_psn;
    const unsigned sharing = choices.below(3);
    must({client_.open_nodes()});
    doorbell_ = client_.map(
        from<abi::GetContextReply>(must(client_.get_context()).driver).doorbell_handle, kPage);
    pd_ = handle_of(client_.alloc_pd());
    key = static_cast<std::uint32_t>(must(register_buffer(pd_)).core.at(4, 4));
    buffer = Guest::kBuffer;
    const Reply cq = must(client_.create_cq(0, kEntries));
    cq_ = static_cast<std::uint32_t>(cq.handle);
    cq_number_ = from<abi::CreateCqReply>(cq.driver).ring.number;
    cq_index_ = client_.map(from<abi::CreateCqReply>(cq.driver).index_handle, kPage);

    std::optional<std::uint32_t> srq_type;
    if (sharing != 0) srq_type = IB_UVERBS_SRQT_BASIC;
    if (sharing == 2 && type_ == QpType::kRc && card == 1) srq_type = IB_UVERBS_SRQT_TM;
    if (type_ == QpType::kXrcReceive) {
      xrcd_ = handle_of(open_xrcd(~0U));
      srq_type = IB_UVERBS_SRQT_XRC;
    }
    std::optional<std::uint32_t> srq;
    if (srq_type) {
      const Reply made = create_srq(*srq_type, xrcd_);
      srq = handle_of(made);
      receives_ = map(from<abi::CreateSrqReply>(made.driver).receive);
      tag_ops_ = map(from<abi::CreateSrqReply>(made.driver).tag_ops);
    }
    const Reply qp = must(create_qp(type_, xrcd_, srq));
    qp_ = static_cast<std::uint32_t>(qp.handle);
    qpn = static_cast<std::uint32_t>(qp.core.at(0, 4));
    sends_ = map(from<abi::CreateQpReply>(qp.driver).send);
    if (!srq) receives_ = map(from<abi::CreateQpReply>(qp.driver).receive);
  }

  void connect(const End& peer) override {
    settings_.dest_qp_num = peer.qpn;
    settings_.dest.is_global = 1;
    settings_.dest.port_num = settings_.port_num;
    const u64 tail = gid_tail(peer.place);
    std::memcpy(&settings_.dest.dgid[8], &tail, sizeof tail);
    for (unsigned state = test::kInit; state <= test::kRts; ++state) must(modify(qp_, state));

    // So that the first few sends have somewhere to land.
    Choices plain({});
    const hw::Sges all{{{buffer, 8192, key}}};
    for (std::uint32_t n = 0; n < 2; ++n) {
      receives_.push(plain, hw::ReceiveWqe{.sge_count = 1, .sges = all});
      tag_ops_.push(plain, hw::TagOp{.sge_count = 1, .handle = n, .sges = all});
    }
    ring(plain);
  }

  void request(Choices& choices) override {
    const std::uint32_t handle = choices.below(12);
    switch (choices.below(12)) {
      case 0:
        return void(register_buffer(choices.usually(pd_)));
      case 1: {
        ib_uverbs_create_ah address{.pd_handle = pd_};
        std::ranges::copy(settings_.dest.dgid, address.attr.grh.dgid);
        address.attr.is_global = 1;
        address.attr.port_num = settings_.port_num;
        return void(command(IB_USER_VERBS_CMD_CREATE_AH, address));
      }
      case 2:
        return void(open_xrcd(choices.below(4) - 1));
      case 3:
        return void(create_srq(choices.below(3), handle));
      case 4: {
        const auto type =
            choices.pick({QpType::kRc, QpType::kUd, QpType::kXrcSend, QpType::kXrcReceive});
        return void(create_qp(type, handle, choices.flag() ? std::optional(handle) : std::nullopt));
      }
      case 5:
        return void(command(IB_USER_VERBS_CMD_OPEN_QP,
                            ib_uverbs_open_qp{.pd_handle = handle,
                                              .qpn = qpn + choices.below(4),
                                              .qp_type = IB_UVERBS_QPT_XRC_TGT}));
      case 6:
        return void(command(IB_USER_VERBS_CMD_MODIFY_SRQ,
                            ib_uverbs_modify_srq{handle, 2, 0, choices.below(16)}));
      case 7:
        return void(client_.create_cq(0, choices.number<std::uint32_t>()));
      case 8:
      case 9:
        return void(modify(qp_, choices.below(8), choices.pick({0U, 1U, 5U})));
      default:
        for (unsigned state = choices.below(4); state <= test::kRts; ++state) modify(handle, state);
    }
  }

  void post(Choices& choices, const End& peer) override {
    if (choices.rarely()) return sends_.change_newest(choices);
    const unsigned what = choices.below(4);
    if (what < 2) return post_send(choices, static_cast<const NextEnd&>(peer));
    hw::Sges sges{};
    const std::uint8_t count = choose_sges(choices, sges, 8192);
    if (what == 2 || tag_ops_.entries == nullptr)
      return receives_.push(choices, hw::ReceiveWqe{.sge_count = count, .sges = sges});
    tag_ops_.push(choices, hw::TagOp{.opcode = static_cast<hw::TagOp::Opcode>(choices.below(3)),
                                     .flags = static_cast<std::uint8_t>(choices.below(4)),
                                     .sge_count = count,
                                     .handle = choices.below(8),
                                     .tag = choices.below(2),
                                     .mask = choices.below(2),
                                     .unexpected_count = choices.below(4),
                                     .sges = sges});
  }

  void ring(Choices& choices) override {
    for (const auto& [ring, kind] :
         {std::pair{&tag_ops_, Kind::kTagOps}, std::pair{&receives_, Kind::kReceive},
          std::pair{&sends_, Kind::kSend}}) {
      if (std::exchange(ring->rung, ring->pi) != ring->pi)
        store_doorbell(choices, kind, ring->shape.number, ring->pi);
    }
  }

  void consume(Choices& choices) override {
    store_doorbell(choices, choices.pick({Kind::kConsumed, Kind::kArm, Kind::kArmSolicited}),
                   cq_number_, *reinterpret_cast<const std::uint32_t*>(cq_index_));
  }

  std::uint8_t* register_page(Choices& /*choices*/) override { return doorbell_; }

  PacketHeader first_write() const override {
    using formats::roce::Service;
    const Service service = type_ == QpType::kRc   ? Service::kRc
                            : type_ == QpType::kUd ? Service::kUd
                                                   : Service::kXrc;
    return {.kind = PacketKind::kStandard,
            .destination_qpn = qpn,
            .psn = settings_.rq_psn,
            .address = buffer,
            .key = key,
            .message_bytes = 64,
            .standard = {.opcode = {service, formats::roce::Operation::kWrite},
                         .srq = receives_.shape.number,
                         .qkey = kQkey},
            .payload_bytes = 64};
  }
  test::Client& client() override { return client_; }

 private:
  struct Ring {
    template <class Entry>
    void push(Choices& choices, Entry entry) {
      if (entries == nullptr) return;
      choices.perhaps_spoil(raw(entry).first(96));  // through the second SGE
      std::memcpy(entries + pi++ % shape.entries * sizeof entry, &entry, sizeof entry);
    }

    // The card reads an entry again each time that it resends.
    void change_newest(Choices& choices) const {
      if (entries == nullptr) return;
      choices.spoil(
          {entries + (pi - 1) % shape.entries * sizeof(hw::SendWqe), choices.pick({8UL, 96UL})});
    }

    abi::Ring shape{};
    std::uint8_t* entries = nullptr;
    std::uint32_t pi = 0;
    std::uint32_t rung = 0;
  };

  Ring map(abi::Ring shape) {
    if (shape.handle == 0) return {shape};
    return {shape, client_.map(shape.handle, shape.entries * sizeof(hw::SendWqe))};
  }

  static std::uint32_t handle_of(const Reply& reply) {
    return static_cast<std::uint32_t>(must(reply).core.at(0, 4));
  }
  template <class Request>
  Reply command(std::uint32_t number, const Request& request, const Blob& driver = Blob()) {
    return client_.write_command(number, blob_of(request), 32, driver, 32);
  }

  Reply register_buffer(std::uint32_t pd) {
    return command(
        IB_USER_VERBS_CMD_REG_MR,
        ib_uverbs_reg_mr{0, Guest::kBuffer, Guest::kBufferBytes, Guest::kBuffer, pd, 15});
  }
  Reply open_xrcd(std::uint32_t fd) {
    return command(IB_USER_VERBS_CMD_OPEN_XRCD, ib_uverbs_open_xrcd{0, fd, O_CREAT});
  }
  Reply create_srq(std::uint32_t type, std::uint32_t xrcd) {
    return command(IB_USER_VERBS_CMD_CREATE_XSRQ,
                   ib_uverbs_create_xsrq{.srq_type = type,
                                         .pd_handle = pd_,
                                         .max_wr = kEntries,
                                         .max_num_tags = 4,
                                         .xrcd_handle = xrcd,
                                         .cq_handle = cq_},
                   blob_of(abi::CreateSrqRequest{kEntries}));
  }
  Reply create_qp(QpType type, std::uint32_t xrcd, std::optional<std::uint32_t> srq) {
    const Blob capacities = blob_of(ib_uverbs_qp_cap{kEntries, kEntries, 1, 1});
    Blob granted(capacities.bytes.size());
    Blob number(4);
    Blob rings(sizeof(abi::CreateQpReply));
    std::vector attrs{Attr::handle(0),         Attr::handle(1, xrcd),
                      Attr::handle(2, pd_),    Attr::handle(4, cq_),
                      Attr::handle(5, cq_),    Attr::number(7, 0),
                      Attr::in(8, capacities), Attr::number(9, static_cast<u64>(type)),
                      Attr::out(13, granted),  Attr::out(14, number),
                      Attr::out(0x1001, rings)};
    if (srq) attrs.push_back(Attr::handle(3, *srq));
    const Reply reply = client_.method(4, 0, attrs, 0);
    return {reply.error, reply.handle, number, rings};
  }

  // With no `mask`, the attributes that the step up to `state` needs.
  Reply modify(std::uint32_t qp, unsigned state, std::uint32_t mask = 0) {
    constexpr std::array<std::uint32_t, 8> kConnected{0, 0x39, 0x12'9181, 0x1'2E01};
    constexpr std::array<std::uint32_t, 8> kDatagram{0, 0x71, 0, 0x1'0001};
    ib_uverbs_modify_qp request = settings_;
    request.qp_handle = qp;
    request.qp_state = static_cast<std::uint8_t>(state);
    request.en_sqd_async_notify = 1;
    request.attr_mask =
        mask != 0 ? mask : 1 | (type_ == QpType::kUd ? kDatagram : kConnected)[state];
    return command(IB_USER_VERBS_CMD_MODIFY_QP, request);
  }

  std::uint8_t choose_sges(Choices& choices, hw::Sges& sges, std::uint32_t bytes) const {
    const auto count = choices.pick<std::uint8_t>({1, 1, 2, 0, hw::kMaxSges});
    for (unsigned i = 0; i < count; ++i) sges[i] = {buffer + 1024 * i, bytes / count, key};
    return count;
  }

  void post_send(Choices& choices, const NextEnd& peer) {
    hw::SendWqe entry{.opcode = static_cast<hw::Opcode>(choices.below(7)),
                      .flags = static_cast<std::uint8_t>((choices.flag() ? choices.below(16) : 0) ^
                                                         hw::send_flag::kSignaled),
                      .remote_address = peer.buffer + choices.usually<u64>(0),
                      .remote_key = peer.key,
                      .remote_number = peer.receives_.shape.number};
    const std::uint32_t bytes =
        entry.opcode > hw::Opcode::kRead
            ? 8
            : choices.usually(choices.pick({48U, 0U, 1024U, 6000U, 40000U}));
    if (type_ == QpType::kUd) {
      entry.remote_number = peer.qpn;
      entry.datagram = {port_mac(peer.place.card, peer.place.port),
                        port_ipv4(peer.place.card, peer.place.port), kQkey};
    }
    if (peer.tag_ops_.entries != nullptr && !choices.rarely()) {
      entry.opcode = hw::Opcode::kSend;
      // A tag-matching header, big-endian: an opcode, a tag, and where a rendezvous reads from.
      Blob header(32, {{0, 1, choices.pick({1U, 3U, 0U, 2U})},
                       {15, 1, choices.below(2)},
                       {16, 8, __builtin_bswap64(buffer)},
                       {24, 4, __builtin_bswap32(key)},
                       {28, 4, __builtin_bswap32(choices.usually(500U))}});
      guest->write(buffer, header.bytes);
    }
    entry.inline_bytes = bytes;
    entry.sge_count = choose_sges(choices, entry.sges, bytes);
    sends_.push(choices, entry);
  }

  void store_doorbell(Choices& choices, Kind kind, std::uint32_t number, std::uint32_t index) {
    using formats::place;
    namespace doorbell = hw::doorbell;
    u64 word = place(doorbell::kKind, static_cast<u64>(kind)) | place(doorbell::kNumber, number) |
               place(doorbell::kIndex, index);
    if (choices.rarely()) choices.spoil(raw(word));
    guest->store(doorbell_, word, 8);
  }

  test::Client client_;
  const QpType type_;
  ib_uverbs_modify_qp settings_;
  std::uint32_t pd_ = 0;
  std::uint32_t cq_ = 0;
  std::uint32_t cq_number_ = 0;
  std::uint32_t xrcd_ = 0;
  std::uint32_t qp_ = 0;
  std::uint8_t* doorbell_ = nullptr;
  std::uint8_t* cq_index_ = nullptr;
  Ring sends_;
  Ring receives_;
  Ring tag_ops_;
};

}  // namespace

std::unique_ptr<End> make_next_end(World& world, unsigned card, Choices& choices) {
  return std::make_unique<NextEnd>(world, card, choices);
}

}  // namespace hblsim::fuzz
