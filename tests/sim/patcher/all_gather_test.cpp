// An all-gather on an eight-card server, from our descriptors and from those of Intel's HCL.
#include <dlfcn.h>

#include <cstdlib>
#include <deque>

#include "tests/sim/patcher/support.h"

namespace hblsim::test {
namespace {

namespace abi = formats::abi;
using formats::patcher::Message;

constexpr unsigned kCards = 8;
constexpr unsigned kLagSize = 3;
constexpr std::uint32_t kReceiveId = kId - 1;
constexpr std::uint32_t kSendId = kId;

// Of `total` FP32 elements, each rank has an equal part, and the last the rest too.
struct Half {
  bool send;
  std::uint32_t ports;
  std::uint64_t base;
  std::uint32_t total;

  std::uint32_t qp() const { return send ? kSendId : kReceiveId; }
  std::uint32_t part() const { return total / kCards; }
};

class Author {
 public:
  virtual ~Author() = default;

  virtual Message ranks(std::uint32_t qp, abi::RankOfPort of_port) {
    return abi::set_ranks(qp, of_port);
  }
  virtual Message last_rank(std::uint32_t qp, std::uint32_t ports) {
    return abi::set_last_rank(qp, ports);
  }
  virtual Message pad(unsigned words) { return abi::pad(words); }
  virtual Message descriptor(const Half& half) {
    return abi::encode({.qp = half.qp(),
                        .opcode = half.send ? 2U : 5U,
                        .ports = half.ports,
                        .base = half.base,
                        .reduction = 7 << 6,
                        .port_size = half.part() / kLagSize,
                        .port_residue = half.part() % kLagSize,
                        .rank_stride = half.part(),
                        .rank_residue = half.total % kCards,
                        .signal = abi::increment_signal(1, 6)});
  }
};

// Calls HCL's gaudi3/hcl_packets.cpp, in a shared library.
class Hcl : public Author {
 public:
  explicit Hcl(const char* path) : library_(dlopen(path, RTLD_LAZY)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
  }

  Message ranks(std::uint32_t qp, abi::RankOfPort of_port) override {
    return call("25serializeUpdateNicOffsets", "bbjRSt5arrayItLm24EE", qp == kSendId, true, qp,
                &of_port);
  }
  Message last_rank(std::uint32_t qp, std::uint32_t ports) override {
    return call("23serializeUpdateLastRank", "bbjj", qp == kSendId, true, qp, ports);
  }
  Message pad(unsigned words) override {
    return call("22serializeNicNopCommand", "btjj", true, std::uint16_t{0}, 0U, words);
  }
  Message descriptor(const Half& half) override {
    constexpr int kAllGather = 5;
    constexpr int kNoOperation = 5;
    constexpr int kFloat32 = 7;
    const std::uint64_t part = half.part();
    return call("26serializeCollectiveCommand",
                "bbjbmmbmhhtj16HCL_CollectiveOp11hcclRedOp_t14hcclDataType_tjjmb", half.send,
                /*scale_up=*/true, half.qp(), /*ignore_rank=*/false, half.base, part,
                /*has_total=*/true, std::uint64_t{half.total}, /*manager=*/std::uint8_t{1},
                /*group=*/std::uint8_t{0}, /*object=*/std::uint16_t{6}, half.ports, kAllGather,
                kNoOperation, kFloat32, kCards, kLagSize, /*stride=*/part, false);
  }

 private:
  // It has the first virtual functions of the class that HCL writes commands to.
  struct Stream {
    virtual ~Stream() = default;
    virtual void* room_for(std::size_t wanted) {
      bytes = wanted;
      return words.data();
    }

    std::array<std::uint32_t, 16> words{};
    std::size_t bytes = 0;
  };

  // A command is one word for the firmware, and then what that passes on to the FIFO.
  template <class... Args>
  Message call(const std::string& name, const char* types, Args... args) {
    const std::string symbol =
        "_ZN22SchedArcCommandsGaudi3" + name + "ERN3hcl14ScalStreamBaseE" + types;
    const auto function =
        reinterpret_cast<void (*)(Stream*, Args...)>(dlsym(library_, symbol.c_str()));
    if (function == nullptr) throw std::runtime_error(dlerror());
    Stream stream;
    function(&stream, args...);
    Message message{};
    std::memcpy(message.data(), &stream.words[1], message.size());
    EXPECT_EQ(stream.bytes, 4 + 4 * formats::patcher::words_in(message)) << name;
    return message;
  }

  void* library_;
};

class Server {
 public:
  explicit Server(Author& author) : author_(author) {
    std::map<std::pair<unsigned, unsigned>, unsigned> cables_between;
    for (const auto& [a, b, wire] : bench_.cluster().topology().cables) {
      const unsigned lag_index = cables_between[std::minmax(a.card, b.card)]++;
      join(a, b, lag_index);
      join(b, a, lag_index);
    }
    for (unsigned self = 0; self < kCards; ++self) set_up(self);
  }

  // In place, as the second half of an all-reduce is.
  void all_gather(std::uint32_t total) {
    const std::size_t part_bytes = std::size_t{4} * (total / kCards);
    std::deque<Buffer> buffers;
    Data expected;
    for (unsigned self = 0; self < kCards; ++self) {
      const Data& own =
          buffers.emplace_back(bench_.driver(self), Memory::kDevice, 4 * total, total + self).data;
      const auto first = own.begin() + static_cast<std::ptrdiff_t>(self * part_bytes);
      expected.insert(
          expected.end(), first,
          self + 1 == kCards ? own.end() : first + static_cast<std::ptrdiff_t>(part_bytes));
      for (const bool send : {false, true})
        push(self, author_.descriptor({send, nodes_[self].ports, buffers.back().address, total}));
      push(self, author_.pad(8));
    }
    simulate();
    signals_ += 3 * (kCards - 1) * kLagSize;
    for (unsigned self = 0; self < kCards; ++self) {
      EXPECT_TRUE(buffers[self].now() == expected) << "card " << self << ", " << total;
      EXPECT_EQ(bench_.driver(self).sync_object(6), signals_);
    }
    EXPECT_EQ(logged_, "");
  }

 private:
  struct Node {
    std::uint32_t ports = 0;
    std::uint32_t ports_to_last = 0;
    abi::RankOfPort peers{};
    std::deque<bench::DescriptorFifo> fifos;
  };

  void join(PortId receiver, PortId sender, unsigned lag_index) {
    Qp& in = add_collective(bench_.driver(receiver.card), receiver.port, {}, kReceiveId);
    Qp& out = add_collective(bench_.driver(sender.card), sender.port,
                             {.wq_type = formats::wq_type::kRendezvous}, kSendId);
    place_in_lag(in, lag_index, kLagSize);
    place_in_lag(out, lag_index, kLagSize);
    bench::connect(in, out);
    Node& node = nodes_[receiver.card];
    node.ports |= 1U << receiver.port;
    node.peers[receiver.port] = static_cast<std::uint16_t>(sender.card);
    if (sender.card + 1 == kCards) node.ports_to_last |= 1U << receiver.port;
  }

  void set_up(unsigned self) {
    Node& node = nodes_[self];
    for (unsigned even = 0; even < node.peers.size(); even += 2) {
      const unsigned pair = node.ports >> even & 3;
      if (pair != 0)
        node.fifos.emplace_back(bench_.driver(self).port(even + (pair == 2 ? 1 : 0)), pair);
    }
    abi::RankOfPort own{};
    own.fill(static_cast<std::uint16_t>(self));
    push(self, author_.ranks(kReceiveId, node.peers));
    push(self, author_.ranks(kSendId, own));
    push(self, author_.last_rank(kReceiveId, node.ports_to_last));
    push(self, author_.last_rank(kSendId, self + 1 == kCards ? node.ports : 0));
  }

  void push(unsigned card, const Message& message) {
    for (bench::DescriptorFifo& fifo : nodes_[card].fifos) fifo.push(message);
  }

  Author& author_;
  CardParams params_{kGaudi3};
  FabricParams fabric_;
  std::string logged_;
  Log log_{[this](std::string_view line) { logged_ += line; }};
  Probes probes_;
  bench::Bench bench_{Topology::servers(kGaudi3, 1), params_, fabric_, log_, probes_};
  std::array<Node, kCards> nodes_;
  std::uint32_t signals_ = 0;
};

void gather_several_sizes(Author& author) {
  Server server(author);
  for (const std::uint32_t total : {24, 1024, 8005, 65543}) server.all_gather(total);
}

TEST(AllGather, eight_cards_end_with_the_same_data) {
  Author ours;
  gather_several_sizes(ours);
}

TEST(AllGather, hcls_descriptors_drive_it_and_equal_ours) {
  const char* const path = std::getenv("HBLSIM_HCL_PACKETS");
  if (path == nullptr) GTEST_SKIP() << "HBLSIM_HCL_PACKETS is not set";
  Hcl hcl(path);
  gather_several_sizes(hcl);

  Author ours;
  for (const bool send : {false, true}) {
    const Half half{send, 0xCD'FFFF, 0x0201'0020'1234'5678, 8005};
    Message theirs = hcl.descriptor(half);
    set(theirs, formats::patcher::kCompress, 0);  // a setting of HCL's
    EXPECT_EQ(theirs, ours.descriptor(half));
  }
  EXPECT_EQ(hcl.ranks(kId, {1, 2, 3, 0xFFFF}), ours.ranks(kId, {1, 2, 3, 0xFFFF}));
  EXPECT_EQ(hcl.last_rank(kId, 0x80'0003), ours.last_rank(kId, 0x80'0003));
  EXPECT_EQ(hcl.pad(8), ours.pad(8));
}

}  // namespace
}  // namespace hblsim::test
