// The numbers and limits of Gaudi3's driver. Verbs ports 1 and 2 are the even and the odd port of
// the first macro.
#include <gmock/gmock.h>

#include "tests/driver_shim/kernel/rig.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

class Gaudi3Driver : public testing::Test {
 protected:
  Gaudi3Driver() {
    card.open_nodes();
    card.get_context();
    pd = card.alloc_pd().handle;
  }
  ~Gaudi3Driver() override { card.close(); }

  // The first and the last number that `make` gives, and its error after that.
  static std::array<u64, 3> exhaust(unsigned offset, const std::function<Reply()>& make) {
    std::vector<u64> numbers;
    Reply reply = make();
    for (; reply.error == 0; reply = make()) numbers.push_back(reply.driver.at(offset, 4));
    EXPECT_EQ(numbers.back() - numbers.front() + 1, numbers.size());
    return {numbers.front(), numbers.back(), static_cast<u64>(reply.error)};
  }
  // Gives the first error on the way to RTS.
  int connect(unsigned port, u64 entries, const Fields& init = {}, const Fields& rts = {}) {
    const Reply cq = card.create_cq(port, 16);
    const u64 qp = card.create_qp(pd, cq.handle, cq.handle, entries).handle;
    if (const int error = card.modify_qp(qp, kInit, port, {}, init).error) return error;
    if (const int error = card.modify_qp(qp, kRtr, port).error) return error;
    return card.modify_qp(qp, kRts, port, {}, rts).error;
  }

  Rig rig{kGaudi3};
  Client card{*rig.process, 0};
  u64 pd = 0;
};

TEST_F(Gaudi3Driver, DescribesItself) {
  const Blob device = card.write_command(1, Blob(8), 176).core;
  EXPECT_EQ(device.at(44, 4), 0x1060);
  EXPECT_EQ(device.at(52, 4), 8192);
  EXPECT_EQ(card.query_port(1).core.at(35, 1), 128);
  const Blob port = card.query_port_ex(2).driver;
  EXPECT_EQ(port.at(0, 4), 8192);
  EXPECT_EQ(port.at(37, 3), 7 | 11 << 8 | 3 << 16);
}

TEST_F(Gaudi3Driver, GivesTheOddPortTheUpperHalfOfEachNumber) {
  using Range = std::array<u64, 3>;
  for (const unsigned odd : {0U, 1U}) {
    const unsigned port = 1 + odd;
    card.set_port(port, {{0, 4, 1 << 20}});
    u64 cq = 0;
    EXPECT_EQ(exhaust(28,
                      [&] {
                        Reply reply = card.create_cq(port, 16);
                        if (reply.error == 0) cq = reply.handle;
                        return reply;
                      }),
              (Range{1 + 8 * odd, 7 + 8 * odd, EBUSY}));
    EXPECT_EQ(exhaust(16, [&] { return card.create_fifo(port); }),
              (Range{1 + 12 * odd, 11 + 12 * odd, EBUSY}));
    EXPECT_EQ(exhaust(0, [&] { return card.create_encap(port); }),
              (Range{1 + 4 * odd, 3 + 4 * odd, EBUSY}));
    EXPECT_EQ(
        exhaust(24,
                [&] { return card.modify_qp(card.create_qp(pd, cq, cq, 16).handle, kInit, port); }),
        (Range{1 + 8192 * odd, 8191 + 8192 * odd, EBUSY}));
  }
}

TEST_F(Gaudi3Driver, GivesEachFifoAndCqAPageOfItsOwn) {
  card.set_port(2);
  EXPECT_EQ(card.create_fifo(2, {{12, 4, 5}}).error, EINVAL);
  EXPECT_THAT(rig.take_log(), HasSubstr("or 13 to 23 on hbl_0 port 2"));
  for (const u64 mode : {0, 1}) {
    const Blob fifo = card.create_fifo(2, {{16, 1, mode}}).driver;
    EXPECT_EQ(fifo.at(20, 4), 0);
    EXPECT_EQ(fifo.at(24, 4), 128);
    EXPECT_EQ(card.create_cq(2, 16).driver.at(24, 4), 0);
  }
}

TEST_F(Gaudi3Driver, SharesSixteenBackPressureAddressesInAMacro) {
  const auto set_up = [&](unsigned port, unsigned count, u64 offset = 0x1FFF'FFFF) {
    Fields fields;
    for (unsigned i = 0; i < count; ++i) fields.push_back({4 * i, 4, offset});
    return card.set_port(port, {{160, 8, Blob(64, fields).address()}}).error;
  };
  EXPECT_EQ(set_up(1, 1, 0x2000'0000), EINVAL);
  EXPECT_EQ(set_up(1, 10), 0);
  EXPECT_EQ(set_up(2, 7), EINVAL);
  EXPECT_EQ(set_up(2, 6), 0);
  EXPECT_EQ(set_up(3, 16), 0);
  EXPECT_EQ(connect(2, 16), 0);
}

TEST_F(Gaudi3Driver, ChecksRingsAndTakesWhatGaudi2DoesNot) {
  EXPECT_EQ(card.set_port(1, {{4, 4, 2}}).error, EINVAL);
  EXPECT_EQ(card.set_port(2, {{4, 4, 4}}).error, 0);
  EXPECT_EQ(connect(2, 4), 0);
  card.set_port(3);
  EXPECT_EQ(connect(3, 24), EINVAL);
  EXPECT_EQ(connect(3, 16, {}, {{16, 4, 16}}), 0);
  EXPECT_EQ(connect(3, 16, {}, {{23, 1, 1}}), 0);  // congestion control on an internal port
  EXPECT_EQ(card.create_encap(3, {{8, 4, 8}, {22, 2, 0x2F}, {24, 1, 1}}).error, 0);
  rig.take_log();
  EXPECT_EQ(connect(3, 256, {{21, 1, 0x10}}), EINVAL);
  EXPECT_THAT(rig.take_log(), HasSubstr("a QP that serves rendezvous must be 1 to the 128"));
}

}  // namespace
}  // namespace hblsim::test
