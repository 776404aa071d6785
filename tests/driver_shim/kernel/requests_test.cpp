// The uverbs ioctl: its replies, its refusals, and the real driver's bugs.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <random>

#include "driver_shim/kernel/file_tree.h"
#include "sim/core/timed_event.h"
#include "tests/driver_shim/kernel/rig.h"

namespace hblsim::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

// Every byte that no field covers must be zero.
void expect_reply(const Blob& got, const Fields& fields) {
  EXPECT_EQ(got.bytes, Blob(got.bytes.size(), fields).bytes);
}

// A context with port 1 (internal) and port 9 (external) set up, a PD, and a CQ on each.
struct Session : Client {
  explicit Session(Rig& rig) : Client(*rig.process, 0) {
    EXPECT_EQ(open_nodes(), 0);
    EXPECT_EQ(get_context({{0, 8, 0x7F'FFFE}}).error, 0);
    set_port(1);
    set_port(9);
    pd = alloc_pd().handle;
    cq = create_cq(1, 16).handle;
    external_cq = create_cq(9, 16).handle;
  }
  ~Session() { close(); }

  // The first card's neighbour, 198.18.1.9, from the RoCE v2 GID.
  static Fields to_neighbour() { return {{8, 8, 0x0901'12C6'FFFF'0000}, {24, 1, 3}, {30, 1, 1}}; }

  u64 qp_in(QpState state, unsigned port = 1, u64 entries = 16) {
    const u64 own_cq = port == 1 ? cq : port == 9 ? external_cq : create_cq(port, 16).handle;
    const u64 qp = create_qp(pd, own_cq, own_cq, entries).handle;
    for (unsigned next = kInit; next <= state; ++next) {
      const Fields address = port == 9 ? to_neighbour() : Fields{};
      EXPECT_EQ(modify_qp(qp, static_cast<QpState>(next), port, address).error, 0);
    }
    return qp;
  }
  u64 state_of(u64 qp) { return query_qp(qp).core.at(108, 1); }
  Reply to_rts(const Fields& core, const Fields& driver, unsigned port = 1) {
    return modify_qp(qp_in(kRtr, port), kRts, port, core, driver);
  }
  template <class Step>
  Reply until_refused(unsigned successes, Step step) {
    for (unsigned i = 0; i < successes; ++i) EXPECT_EQ(step().error, 0) << "step " << i;
    return step();
  }

  u64 pd;
  u64 cq;
  u64 external_cq;
};

TEST(Uverbs, DescribesAGaudi2) {
  Rig rig;
  Client card(*rig.process, 1);
  ASSERT_EQ(card.open_nodes(), 0);
  EXPECT_EQ(card.write_command(1, Blob(), 0).error, ENOSPC);
  const Reply context = card.get_context({{12, 1, 0}});
  expect_reply(context.core, {{0, 4, 1}});
  expect_reply(context.driver, {{0, 8, 0x1FF'FFFE}, {8, 8, 3}});

  Fields device{{0, 8, 0x1'0012'0000},
                {24, 8, 768 << 20},
                {32, 8, 4096},
                {40, 4, 0x1DA3},
                {44, 4, 0x1020},
                {48, 4, 0x1020},
                {52, 4, 8192},
                {56, 4, 32768},
                {60, 4, 0x55A8},
                {64, 4, 2},
                {72, 4, 1},
                {76, 4, 8192},
                {80, 4, 1},
                {84, 4, 1},
                {124, 4, 1},
                {128, 4, 1},
                {168, 2, 1},
                {171, 1, 24}};
  expect_reply(card.write_command(1, Blob(8), 176).core, device);
  device.insert(device.end(), {{180, 4, 304}, {224, 8, 0x55A8}});
  expect_reply(card.write_command(0x8000'0001, Blob(8), 304).core, device);

  for (const u64 port : {1, 8, 9, 10, 23, 24}) {
    const bool external = port == 9 || port >= 23;
    expect_reply(card.query_port(port).core, {{4, 4, 1 << 30},
                                              {16, 4, external ? 13U : 1U},
                                              {20, 2, 1},
                                              {26, 1, 4},
                                              {27, 1, 5},
                                              {28, 1, 5},
                                              {34, 1, 16},
                                              {35, 1, 64},
                                              {36, 1, 5},
                                              {37, 1, 2}});
  }
  expect_reply(card.query_gid(1, 0).core, {{0, 8, ~u64{0}}, {8, 8, ~u64{0}}, {20, 4, 1}});
  constexpr u64 kInterface = 1'000'000 + 24 + 8;  // of card 1's port 9
  expect_reply(card.query_gid(9, 1).core, {{0, 2, 0x80FE},
                                           {8, 8, 0x0801'00FE'FF00'0000},
                                           {16, 4, 1},
                                           {20, 4, 9},
                                           {24, 4, 2},
                                           {28, 4, kInterface}});
  expect_reply(
      card.query_gid(9, 2).core,
      {{8, 8, 0x0901'12C6'FFFF'0000}, {16, 4, 2}, {20, 4, 9}, {24, 4, 1}, {28, 4, kInterface}});
  EXPECT_EQ(card.query_gid(9, 4).error, ENODATA);
  Blob table(32 * 64);
  Blob count(8);
  EXPECT_EQ(
      card.method(0, 5, {Attr::number(0, 32), Attr::out(2, table), Attr::out(3, count)}).error, 0);
  EXPECT_EQ(count.at(0, 8), 21 + 3 * 4);
  expect_reply(card.query_port_ex(3).driver,
               {{0, 4, 8192}, {4, 4, 1}, {12, 4, 131072}, {37, 1, 14}, {38, 1, 30}, {39, 1, 1}});
  card.close();
  EXPECT_EQ(rig.take_log(), "");

  for (const auto& [path, text] : std::map<std::string, std::string>{
           {"/sys/class/infiniband_verbs/abi_version", "6"},
           {"/sys/class/infiniband_verbs/uverbs1/ibdev", "hbl_1"},
           {"/sys/class/infiniband_verbs/uverbs1/dev", "231:193"},
           {"/sys/class/infiniband_verbs/uverbs1/abi_version", "1"},
           {"/sys/class/infiniband/hbl_1/node_type", "7: unspecified"},
           {"/sys/class/infiniband/hbl_1/device/vendor", "0x1da3"},
           {"/sys/class/infiniband/hbl_1/ports/2/phys_state", "5: LinkUp"},
           {"/sys/class/infiniband/hbl_1/ports/2/pkeys/0", "0xffff"},
           {"/sys/class/infiniband/hbl_1/ports/9/gids/3",
            "0000:0000:0000:0000:0000:ffff:c612:0109"},
           {"/sys/class/infiniband/hbl_1/ports/9/gid_attrs/types/3", "RoCE v2"},
           {"/sys/class/accel/accel1/device/device_type", "GAUDI2"},
           {"/sys/class/accel/accel1/device/status", "Operational"},
           {"/sys/class/accel/accel_controlD1/dev", "261:3"},
           {"/sys/dev/char/261:2/pci_addr", "0000:33:00.0"}}) {
    EXPECT_EQ(rig.text(path), text + "\n") << path;
  }
  EXPECT_EQ(rig.kernel.tree().find("/dev/infiniband/uverbs1")->device(), makedev(231, 193));
}

TEST(Uverbs, NumbersObjectsAndHandlesAsTheDriverDoes) {
  Rig rig;
  Client card(*rig.process, 0);
  card.open_nodes();
  // Bit 0 and bits of ports that do not exist are dropped.
  EXPECT_EQ(card.get_context({{0, 8, 0x8000'0007}}).driver.at(0, 8), 0x6);
  card.set_port(1, {{9, 1, 1}});
  card.set_port(2);
  const Reply pd = card.alloc_pd();
  expect_reply(pd.driver, {{0, 4, 1}});

  const Reply first = card.create_cq(1, 1);
  expect_reply(first.core, {{0, 4, 4}});
  expect_reply(
      first.driver,
      {{0, 8, 0x1000}, {8, 8, 0x2000}, {16, 8, 0x3000}, {24, 4, 0x100}, {28, 4, 2}, {32, 4, 4096}});
  const Reply second = card.create_cq(1, 512);
  expect_reply(
      second.driver,
      {{0, 8, 0x4000}, {8, 8, 0x6000}, {16, 8, 0x7000}, {24, 4, 0x180}, {28, 4, 3}, {32, 4, 8192}});
  card.destroy_cq(first.handle);
  expect_reply(
      card.create_fifo(1, {{12, 4, 4}}).driver,
      {{0, 8, 0x1000}, {8, 8, 0x2000}, {16, 4, 4}, {20, 4, 0x80}, {24, 4, 512}, {28, 4, 256}});
  EXPECT_EQ(card.create_fifo(1).driver.at(16, 4), 1);
  expect_reply(card.create_cq(2, 16, {{4, 1, 1}}).driver,
               {{0, 8, 0x9000}, {8, 8, 0xA000}, {32, 4, 4096}});
  EXPECT_EQ(card.create_encap(1).driver.at(0, 8), 0);
  EXPECT_EQ(card.create_encap(2).driver.at(0, 8), 2);

  const Reply native = card.create_cq(0, 16, {{5, 1, 1}});
  expect_reply(native.core, {});
  expect_reply(native.driver, {{80, 8, 0xB000},
                               {88, 8, 0xC000},
                               {96, 8, 0xD000},
                               {104, 4, 0x100},
                               {108, 4, 2},
                               {112, 4, 4096},
                               {120, 8, 0xE000},
                               {128, 8, 0xF000},
                               {136, 8, 0x10000},
                               {144, 4, 0x100},
                               {148, 4, 2},
                               {152, 4, 4096}});

  const Reply qp = card.create_qp(pd.handle, second.handle, second.handle, 100);
  expect_reply(qp.core, {});
  expect_reply(qp.driver, {{0, 4, 100}, {4, 4, 7}, {8, 4, 1}, {12, 4, 1}});
  EXPECT_EQ(card.create_qp(pd.handle, native.handle, native.handle, 1, 4).core.at(0, 4), 1);
  expect_reply(card.modify_qp(qp.handle, kInit, 1).driver, {{24, 4, 1}});
  expect_reply(card.modify_qp(qp.handle, kRtr, 1, {{84, 4, 77}}).driver, {});
  // The sizes follow the port's 64-byte entries, whatever the QP's.
  expect_reply(card.modify_qp(qp.handle, kRts, 1).driver,
               {{0, 8, 0x11000}, {8, 8, 0x13000}, {16, 4, 8192}, {20, 4, 4096}});
  for (const QpState ignored : {kErr, kSqd})
    EXPECT_EQ(card.modify_qp(qp.handle, ignored, 1).error, 0);
  expect_reply(
      card.query_qp(qp.handle).core,
      {{64, 4, 100}, {68, 4, 7}, {72, 4, 2}, {76, 4, 2}, {96, 4, 77}, {108, 1, 3}, {116, 1, 1}});
  EXPECT_EQ(rig.take_log(), "");
}

TEST(Uverbs, ServesTheOlderCommandsToo) {
  Rig rig;
  Client card(*rig.process, 0);
  card.open_nodes();
  const Reply context =
      card.write_command(0, Blob(8), 8, Blob(16, {{8, 4, static_cast<u64>(card.accel_fd)}}), 16);
  EXPECT_EQ(rig.process->file(static_cast<int>(context.core.at(0, 4)))->path(),
            "anon_inode:[infinibandevent]");
  EXPECT_EQ(card.write_command(2, Blob(16, {{8, 1, 9}}), 40).core.at(16, 4), 13);
  const u64 pd = card.alloc_pd().handle;
  const u64 channel = card.write_command(17, Blob(8), 4).core.at(0, 4);
  const Reply cq =
      card.write_command(18, Blob(32, {{16, 4, 8}, {24, 4, channel}}), 8, Blob(8, {{0, 4, 5}}), 40);
  EXPECT_EQ(cq.core.at(4, 4), 8);
  const u64 handle = cq.core.at(0, 4);
  const Reply qp = card.write_command(
      24, Blob(56, {{16, 4, pd}, {20, 4, handle}, {24, 4, handle}, {32, 4, 16}, {53, 1, 2}}), 32);
  EXPECT_EQ(qp.core.at(8, 4), 16);
  const Blob to_init(112, {{64, 4, qp.core.at(0, 4)}, {68, 4, 0x39}, {96, 1, 1}, {104, 1, 5}});
  EXPECT_EQ(card.write_command(26, to_init, 0, Blob(40, {{21, 1, 1}}), 32).driver.at(24, 4), 1);
  EXPECT_EQ(card.write_command(27, Blob(16, {{8, 4, qp.core.at(0, 4)}}), 4).error, 0);
  EXPECT_EQ(card.write_command(20, Blob(16, {{8, 4, handle}}), 8).error, 0);
  EXPECT_EQ(card.write_command(4, Blob(4, {{0, 4, pd}}), 0).error, 0);
  card.close();
  EXPECT_EQ(rig.take_log(), "");
}

struct Case {
  int error;
  const char* explanation;
  Reply (*request)(Session&);
};

int map_error(Session& s, u64 offset, u64 bytes) {
  std::uint8_t* address = nullptr;
  return s.os.mmap(s.command_fd, offset, bytes, address);
}

// clang-format off
const std::vector<Case> kRefusals{
    // Framing.
    {EFAULT, "the argument is 0x10", [](Session& s) { return Reply{s.os.ioctl(s.command_fd, 0xC018'1B01, 16)}; }},
    {EINVAL, "length is 25", [](Session& s) { return s.method(0, 2, {}, -1, {{0, 2, 25}}); }},
    {EPROTONOSUPPORT, "reserved", [](Session& s) { return s.method(0, 2, {}, -1, {{8, 8, 1}}); }},
    {EINVAL, "driver_id 1 must be 21", [](Session& s) { return s.method(0, 2, {}, -1, {{16, 4, 1}}); }},
    {EPROTONOSUPPORT, "no method 0x1000", [](Session& s) { return s.method(0x1002, 0x1000, {}); }},
    {EPROTONOSUPPORT, "attribute 0x63", [](Session& s) { return s.method(1, 0, {Attr::handle(0, s.pd), Attr::handle(99)}); }},
    {EINVAL, "twice", [](Session& s) { return s.method(1, 0, {Attr::handle(0), Attr::handle(0)}); }},
    {EINVAL, "RESP (0x1) is missing", [](Session& s) { return s.method(0, 2, {Attr::number(0, 1)}); }},
    {EINVAL, "at least 192", [](Session& s) { return s.method(0x1001, 0x1000, {Attr::in(0x1000, Blob(191))}); }},
    {EOPNOTSUPP, "past 192 must be zero", [](Session& s) { return s.method(0x1001, 0x1000, {Attr::in(0x1000, Blob(200, {{199, 1, 1}}))}); }},
    {EFAULT, "RESP is 0x10", [](Session& s) { return s.method(0, 2, {Attr::number(0, 1), Attr::number(1, 16, 48)}); }},
    {ENOSPC, "need 8 and 176", [](Session& s) { return s.write_command(1, Blob(8), 100); }},
    {EOPNOTSUPP, "command 0x9", [](Session& s) { return s.write_command(9, Blob(40), 12); }},
    {ENOENT, "handle 99", [](Session& s) { return s.destroy_cq(99); }},
    {ENOENT, "handle 99", [](Session& s) { return s.query_qp(99); }},
    {EINVAL, "names the PD, but must name a CQ", [](Session& s) { return s.destroy_cq(s.pd); }},
    // Context and queries.
    {EINVAL, "has a context already", [](Session& s) { return s.get_context(); }},
    {EINVAL, "UHW_IN", [](Session& s) { return s.write_command(1, Blob(8), 176, Blob(8, {{0, 1, 1}})); }},
    {EINVAL, "port_num 0", [](Session& s) { return s.query_port(0); }},
    {EINVAL, "port_num 25", [](Session& s) { return s.query_port(25); }},
    {EINVAL, "hbl_0 port 1 (0..0)", [](Session& s) { return s.query_gid(1, 1); }},
    {EINVAL, "hbl_0 port 9 (0..12)", [](Session& s) { return s.query_gid(9, 13); }},
    {EINVAL, "holds 1 entries", [](Session& s) { Blob one(32), n(8); return s.method(0, 5, {Attr::number(0, 32), Attr::out(2, one), Attr::out(3, n)}); }},
    {EINVAL, "ports_mask 0x7ffffe", [](Session& s) { return s.query_port_ex(24); }},
    {ESRCH, "one PD", [](Session& s) { return s.alloc_pd(); }},
    {EBUSY, "the PD is in use", [](Session& s) { s.qp_in(kReset); return s.dealloc_pd(s.pd); }},
    // Port set-up.
    {EPERM, "already set up", [](Session& s) { return s.set_port(1); }},
    {EINVAL, "qp_wq_bp_offs is null", [](Session& s) { return s.set_port(2, {{160, 8, 0}}); }},
    {EFAULT, "qp_wq_bp_offs is 0x10", [](Session& s) { return s.set_port(2, {{160, 8, 16}}); }},
    {EINVAL, "advanced", [](Session& s) { return s.set_port(2, {{160, 8, Blob(64, {{4, 4, 8}}).address()}, {189, 1, 0}}); }},
    {EINVAL, "at most 0x7ffffff", [](Session& s) { return s.set_port(2, {{160, 8, Blob(64, {{0, 4, 0x800'0000}}).address()}}); }},
    {EINVAL, "swq_granularity 2", [](Session& s) { return s.set_port(2, {{9, 1, 2}}); }},
    {EINVAL, "mem_id 0", [](Session& s) { return s.set_port(2, {{8, 1, 0}}); }},
    {EINVAL, "max_num_of_wqs 1 ", [](Session& s) { return s.set_port(2, {{0, 4, 1}}); }},
    {EINVAL, "max_num_of_wqs 16777217", [](Session& s) { return s.set_port(2, {{0, 4, (1 << 24) + 1}}); }},
    {EINVAL, "max_num_of_wqes_in_wq 8", [](Session& s) { return s.set_port(2, {{4, 4, 8}}); }},
    {EINVAL, "max_num_of_wqes_in_wq 48", [](Session& s) { return s.set_port(2, {{4, 4, 48}}); }},
    {EINVAL, "max_num_of_wqes_in_wq 65536", [](Session& s) { return s.set_port(2, {{4, 4, 65536}}); }},
    {ENOMEM, "device_wq_pool_bytes", [](Session& s) { return s.set_port(2, {{0, 4, 1 << 24}, {8, 1, 2}}); }},
    // CQs.
    {EPERM, "not set up", [](Session& s) { return s.create_cq(2, 16); }},
    {EPERM, "hbl_0 port 2 is not set up", [](Session& s) { return s.create_cq(0, 16, {{5, 1, 1}}); }},
    {EINVAL, "cq_type 2", [](Session& s) { return s.create_cq(1, 16, {{4, 1, 2}}); }},
    {EINVAL, "cqe 100", [](Session& s) { return s.create_cq(1, 100); }},
    {EINVAL, "cqe 16384", [](Session& s) { return s.create_cq(1, 16384); }},
    {EBUSY, "14 CQs", [](Session& s) { return s.until_refused(13, [&] { return s.create_cq(1, 8192); }); }},
    {EBUSY, "hbl_0 port 1 CQ 2 is in use", [](Session& s) { s.qp_in(kReset); return s.destroy_cq(s.cq); }},
    {EBADF, "EVENT_FD 3", [](Session& s) { const int own = std::exchange(s.async_fd, 3); Reply r = s.create_cq(1, 16); s.async_fd = own; return r; }},
    {EOPNOTSUPP, "advanced", [](Session& s) { s.set_port(2, {{189, 1, 0}}); return s.create_cq(2, 16, {{4, 1, 1}}); }},
    {EINVAL, "cqe 8 of a CC CQ", [](Session& s) { return s.create_cq(1, 8, {{4, 1, 1}}); }},
    {EBUSY, "one CC CQ", [](Session& s) { return s.until_refused(1, [&] { return s.create_cq(1, 131072, {{4, 1, 1}}); }); }},
    // QP states.
    {EINVAL, "qp_type 1", [](Session& s) { return s.create_qp(s.pd, s.cq, s.cq, 16, 1); }},
    {EINVAL, "RESET to RTR is no transition", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kRtr, 1); }},
    {EINVAL, "RESET to ERR", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kErr, 1); }},
    {EINVAL, "never had a port", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kReset, 1); }},
    {EINVAL, "needs ACCESS_FLAGS", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kInit, 1, {{68, 4, 0x31}}); }},
    {EINVAL, "does not take QKEY", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kInit, 1, {{68, 4, 0x79}}); }},
    {EINVAL, "no STATE", [](Session& s) { return s.modify_qp(s.qp_in(kInit), kInit, 1, {{68, 4, 0x08}}); }},
    {EOPNOTSUPP, "attr_mask", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kInit, 1, {{68, 4, 1 << 22}}); }},
    {EINVAL, "needs PORT", [](Session& s) { return s.modify_qp(s.qp_in(kInit), kInit, 1, {{68, 4, 1}}); }},
    {EINVAL, "cannot be changed in RTS", [](Session& s) { return s.modify_qp(s.qp_in(kRts), kRts, 1, {{68, 4, 1}}); }},
    // INIT and RTR.
    {EINVAL, "wq_type 0x3", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kInit, 1, {}, {{21, 1, 3}}); }},
    {EPERM, "not set up", [](Session& s) { return s.modify_qp(s.qp_in(kReset), kInit, 2); }},
    {EPERM, "no work queues", [](Session& s) { s.set_port(2, {{0, 4, 0}}); return s.modify_qp(s.qp_in(kReset), kInit, 2); }},
    {EBUSY, "1 to 3", [](Session& s) { return s.until_refused(3, [&] { return s.modify_qp(s.qp_in(kReset), kInit, 1); }); }},
    {EINVAL, "QP's own port", [](Session& s) { return s.modify_qp(s.qp_in(kInit), kRtr, 2); }},
    {EINVAL, "sgid_index 1", [](Session& s) { return s.modify_qp(s.qp_in(kInit), kRtr, 1, {{24, 1, 1}, {30, 1, 1}}); }},
    {EINVAL, "is_global", [](Session& s) { return s.modify_qp(s.qp_in(kInit, 9), kRtr, 9); }},
    {ETIMEDOUT, "no neighbour", [](Session& s) { return s.modify_qp(s.qp_in(kInit, 9), kRtr, 9, {{30, 1, 1}}); }},
    {EINVAL, "encap_num 2", [](Session& s) { return s.modify_qp(s.qp_in(kInit), kRtr, 1, {}, {{29, 1, 2}}); }},
    {EINVAL, "recv_cq is hbl_0 port 1 CQ 2", [](Session& s) { s.set_port(2); const u64 qp = s.qp_in(kReset); s.modify_qp(qp, kInit, 2); return s.modify_qp(qp, kRtr, 2); }},
    // RTS.
    {EINVAL, "dest_wq_size 96", [](Session& s) { return s.to_rts({}, {{16, 4, 96}}); }},
    {EINVAL, "4 x max_send_wr = 64", [](Session& s) { return s.to_rts({}, {{16, 4, 32}}); }},
    {EINVAL, "timeout 18", [](Session& s) { return s.to_rts({{105, 1, 18}}, {}); }},
    {EINVAL, "max_send_wr 129", [](Session& s) { return s.modify_qp(s.qp_in(kRtr, 1, 129), kRts, 1); }},
    {EINVAL, "path_mtu 2", [](Session& s) { const u64 qp = s.qp_in(kInit); s.modify_qp(qp, kRtr, 1, {{98, 1, 2}}); return s.modify_qp(qp, kRts, 1); }},
    {EINVAL, "priority 0", [](Session& s) { return s.to_rts({}, {{20, 1, 0}}); }},
    {EINVAL, "priority 4", [](Session& s) { return s.to_rts({}, {{20, 1, 4}}); }},
    {EINVAL, "external port", [](Session& s) { return s.to_rts({}, {{23, 1, 1}}); }},
    {EINVAL, "congestion_wnd 8388609", [](Session& s) { return s.to_rts({}, {{8, 4, (1 << 23) + 1}}, 9); }},
    {EINVAL, "at least 32", [](Session& s) { s.set_port(20, {{160, 8, Blob(64, {{0, 4, 8}}).address()}}); return s.to_rts({}, {}, 20); }},
    // FIFOs, encapsulation and mmap.
    {EPERM, "not set up", [](Session& s) { return s.create_fifo(2); }},
    {EINVAL, "hint 31", [](Session& s) { return s.create_fifo(1, {{12, 4, 31}}); }},
    {EBUSY, "hint 30 is taken", [](Session& s) { return s.until_refused(1, [&] { return s.create_fifo(1, {{12, 4, 30}}); }); }},
    {EBUSY, "30 FIFOs", [](Session& s) { return s.until_refused(30, [&] { return s.create_fifo(1); }); }},
    {EINVAL, "mode 2", [](Session& s) { return s.create_fifo(1, {{16, 1, 2}}); }},
    {EOPNOTSUPP, "encap_type 1", [](Session& s) { return s.create_encap(1, {{24, 1, 1}}); }},
    {EOPNOTSUPP, "tnl_hdr_size 8", [](Session& s) { return s.create_encap(1, {{8, 4, 8}}); }},
    {EFAULT, "tnl_hdr_ptr", [](Session& s) { return s.create_encap(1, {{0, 8, 0}}); }},
    {EBUSY, "one encapsulation", [](Session& s) { return s.until_refused(1, [&] { return s.create_encap(1); }); }},
    {EINVAL, "offset 0x0", [](Session& s) { return Reply{map_error(s, 0, 4096)}; }},
    {EINVAL, "4096 bytes of the ring of hbl_0 port 1 CQ 2", [](Session& s) { return Reply{map_error(s, 0x1000, 8192)}; }},
    {EINVAL, "live CQ", [](Session& s) { s.destroy_cq(s.cq); return Reply{map_error(s, 0x1000, 4096)}; }},
};
// clang-format on

TEST(Uverbs, RefusesWithTheKernelsErrnoAndOneLine) {
  Rig rig;
  for (const Case& test : kRefusals) {
    SCOPED_TRACE(test.explanation);
    Session session(rig);
    rig.take_log();
    EXPECT_EQ(test.request(session).error, test.error);
    const std::string log = rig.take_log();
    const std::size_t line = log.find("refusal: tester: hbl_0 ");
    ASSERT_NE(line, std::string::npos) << log;
    EXPECT_EQ(line, log.rfind("refusal:")) << log;
    EXPECT_THAT(log.substr(line), HasSubstr(test.explanation));
  }
}

TEST(Uverbs, TakesOneContextACardAndItsOwnComputeNode) {
  kernel::Params params;
  params.netdev_down_mask = 1 << 22;
  Rig rig(kGaudi2, params);
  Client first(*rig.process, 0);
  Client other_card(*rig.process, 1);
  Client second(*rig.process, 0);
  other_card.open_nodes();
  rig.process->open("/dev/infiniband/uverbs0", second.command_fd);
  const Fields foreign{{8, 4, static_cast<u64>(other_card.accel_fd)}};
  EXPECT_EQ(second.alloc_pd().error, EINVAL);
  EXPECT_EQ(second.get_context().error, EBADF);
  EXPECT_EQ(second.get_context(foreign).error, ESRCH);
  first.open_nodes();
  EXPECT_EQ(second.get_context(foreign).error, EINVAL);

  // One port that is down undoes a whole default context.
  EXPECT_EQ(first.get_context({{12, 1, 0}}).error, ENODEV);
  EXPECT_EQ(first.get_context().error, 0);
  EXPECT_EQ(first.set_port(23).error, ENODEV);
  EXPECT_EQ(first.query_port(23).core.at(26, 1), 1);
  EXPECT_EQ(second.get_context().error, EBUSY);

  // The context holds the compute file.
  rig.process->close(std::exchange(first.accel_fd, -1));
  EXPECT_EQ(first.set_port(1).error, 0);
  EXPECT_EQ(rig.process->open("/dev/accel/accel0", second.accel_fd), EBUSY);
  first.close();
  EXPECT_EQ(rig.process->open("/dev/accel/accel0", second.accel_fd), 0);
  EXPECT_EQ(second.get_context().error, 0);
}

TEST(Uverbs, HoldsNumbersUntilTheDrainEnds) {
  Rig rig;
  Session card(rig);
  const u64 failed = card.qp_in(kRtr);
  EXPECT_EQ(card.modify_qp(failed, kRts, 1, {}, {{20, 1, 0}}).error, EINVAL);
  EXPECT_EQ(card.state_of(failed), kReset);
  EXPECT_EQ(card.query_port_ex(1).driver.at(4, 4), 1);
  card.destroy_qp(failed);

  card.destroy_qp(card.qp_in(kRts));
  card.destroy_cq(card.cq);
  simulate(4999ms);
  EXPECT_EQ(card.query_port_ex(1).driver.at(4, 8), 0x1'0000'0002);
  const Reply later = card.create_cq(1, 16);
  EXPECT_EQ(later.driver.at(28, 4), 3);
  simulate(2ms);
  EXPECT_EQ(card.query_port_ex(1).driver.at(4, 8), 1);
  EXPECT_EQ(card.create_cq(1, 16).driver.at(28, 4), 2);

  card.cq = later.handle;
  card.destroy_qp(card.qp_in(kRts));
  simulate(2s);
  EXPECT_EQ(rig.kernel.drain_time(), 0s);
  card.close();
  EXPECT_EQ(rig.kernel.drain_time(), 3s);
}

TEST(Uverbs, TracesEachCallWithItsFieldsAndResult) {
  Rig rig;
  rig.log.enable("ioctl");
  {
    Session card(rig);
    card.map(0x2000, 4096);
    card.create_cq(1, 100);
  }
  const std::string log = rig.take_log();
  for (const char* line :
       {"tester: uverbs0 open(/dev/infiniband/uverbs0, flags=0x2) = 0",
        "hbl_0 set_port_ex(port=9, wqs=4, wqes=128, mem_id=1,",
        "hbl_0 create_cq(cqe=16, comp_vector=0, port=1, cq_type=0, flags=0x0) = 0 {cq_num=2,",
        "hbl_0 mmap(offset=0x2000, length=4096) = 0 {the index page of hbl_0 port 1 CQ 2}",
        "cqe=100, comp_vector=0, port=1, cq_type=0, flags=0x0) = EINVAL",
        "hbl_0 close(/dev/infiniband/uverbs0)"}) {
    EXPECT_THAT(log, HasSubstr(line));
  }
}

TEST(Uverbs, WarnsOfTheRealDriversBugsAndDoesNotCopyThem) {
  Rig rig;
  const auto expect_bug = [&](const char* bug, const std::function<void(Session&)>& trip) {
    SCOPED_TRACE(bug);
    Session session(rig);
    EXPECT_THAT(rig.take_log(), Not(HasSubstr(bug)));
    trip(session);
    EXPECT_THAT(rig.take_log(), HasSubstr(bug));
  };
  expect_bug("note: tester: hbl_0 modify_qp at line 0: D1:", [](Session& s) {
    EXPECT_EQ(s.query_port(1).core.at(28, 1), 5);
    s.modify_qp(s.qp_in(kInit), kRtr, 1, {{98, 1, 5}});
  });
  expect_bug("D3:", [](Session& s) {
    const u64 qp = s.qp_in(kRts);
    s.modify_qp(qp, kReset, 1);
    s.modify_qp(qp, kInit, 1);
    EXPECT_EQ(s.destroy_qp(qp).error, 0);
  });
  expect_bug("D4:", [&](Session& s) {
    s.modify_qp(s.qp_in(kInit), kReset, 1);
    const u64 heir = s.qp_in(kInit);
    s.os.store(s.map(s.create_fifo(1).driver.at(8, 8), 4096), u64{1} << 32 | 1, 8);
    simulate(1ms);
    EXPECT_EQ(s.state_of(heir), kErr);
  });
  expect_bug("D6:", [](Session& s) {
    s.set_port(2, {{4, 4, 3}});
    EXPECT_EQ(s.set_port(2).error, 0);
  });
  expect_bug("D7:", [](Session& s) {
    s.set_port(2, {{189, 1, 0}});
    EXPECT_EQ(s.create_cq(1, 16, {{4, 1, 1}}).error, 0);
  });
  expect_bug("D8:", [](Session& s) {
    for (int i = 0; i < 2; ++i) EXPECT_EQ(s.create_fifo(1, {{12, 4, 31}}).error, EINVAL);
  });
  expect_bug("D12:", [](Session& s) {
    s.set_port(2, {{190, 1, 1}});
    EXPECT_EQ(s.to_rts({{105, 1, 3}}, {}, 2).error, 0);
  });
  expect_bug("D11:", [](Session& s) { s.set_port(2); });
  expect_bug("D13:", [](Session& s) { s.until_refused(1, [&] { return s.create_encap(1); }); });
  expect_bug("D14:", [&](Session& s) {
    Client other(*rig.process, 1);
    other.open_nodes();
    EXPECT_EQ(other.get_context({{8, 4, static_cast<u64>(s.command_fd)}}).error, EBADF);
  });
}

// Passes each request on with some of its bytes changed.
class Mangler : public Os {
 public:
  Mangler(FakeProcess& process, unsigned seed) : random(seed), process_(process) {}

  int open(const std::string& path, int& fd) override { return process_.open(path, fd); }
  int ioctl(int fd, std::uint32_t request, u64 argument) override {
    if (!active) return process_.ioctl(fd, request, argument);
    auto* const original = reinterpret_cast<std::uint8_t*>(argument);
    const bool uverbs = request == 0xC018'1B01;
    const std::size_t bytes = uverbs ? 24 + 16 * original[6] : request >> 16 & 0xFF;
    // All is moved to the one area that the kernel may write, so no changed pointer does harm.
    std::memcpy(area_.data(), original, bytes);
    std::size_t used = 512;
    for (std::size_t at = 24; uverbs && at < bytes; at += 16) {
      Attr attr{};
      std::memcpy(&attr, &area_[at], sizeof attr);
      if (attr.length == 0 ||
          !process_.read(attr.data, std::span(area_).subspan(used, attr.length)))
        continue;
      attr.data = reinterpret_cast<u64>(&area_[used]);
      std::memcpy(&area_[at], &attr, sizeof attr);
      used += attr.length;
    }
    for (u64 count = random() % 3; count > 0; --count) {
      const std::size_t at =
          used > 512 && random() % 2 == 0 ? 512 + random() % (used - 512) : random() % bytes;
      area_[at] = static_cast<std::uint8_t>(random() % 2 == 0 ? random() % 8 : random());
    }
    process_.confined = {reinterpret_cast<u64>(area_.data()), area_.size()};
    const int error = process_.ioctl(fd, request, process_.confined.base);
    process_.confined = {};
    ++outcomes[error];
    return error;
  }
  int mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) override {
    return process_.mmap(fd, offset, bytes, address);
  }
  void munmap(std::uint8_t* address, u64 bytes) override { process_.munmap(address, bytes); }
  void store(std::uint8_t* address, u64 value, unsigned bytes) override {
    process_.store(address, value, bytes);
  }
  void close(int fd) override { process_.close(fd); }

  std::mt19937_64 random;
  bool active = false;
  std::map<int, unsigned> outcomes;

 private:
  FakeProcess& process_;
  std::array<std::uint8_t, 4096> area_{};
};

void send_random_request(Endpoint& card, std::mt19937_64& random) {
  const u64 handle = random() % 12;
  const auto port = static_cast<unsigned>(1 + random() % 3);
  switch (random() % 16) {
    case 0:
      return void(card.set_port(port, {{8, 1, 1 + random() % 2}}));
    case 1:
      return void(card.create_cq(port, u64{1} << random() % 8, {{4, 1, random() % 2}}));
    case 2:
      return void(card.create_qp(card.pd, card.cq.handle, handle, random() % 40));
    case 3:
      return void(random() % 2 == 0 ? card.create_fifo(port) : card.create_encap(port));
    case 4:
      return void(random() % 2 == 0 ? card.destroy_qp(handle) : card.destroy_cq(handle));
    case 5:
      return void(random() % 2 == 0 ? card.destroy_fifo(handle) : card.destroy_encap(handle));
    case 6:
      return void(card.query_gid(port, random() % 2));
    case 7:
      return void(
          card.memory(static_cast<unsigned>(random() % 7), {{0, 8, handle}, {8, 8, handle}}));
    case 8:
      return void(card.info(static_cast<unsigned>(random() % 36), 64, handle));
    case 9:
      return card.os.store(card.fifo_registers, (random() % 4) << 32 | random() % 20, 8);
    case 10:
      return simulate(std::chrono::microseconds(random() % 50));
    default:
      for (unsigned state = random() % 2 == 0 ? kReset : kInit; state <= kRts; ++state) {
        card.modify_qp(handle, static_cast<QpState>(state), 1);
      }
  }
}

class BothChips : public testing::TestWithParam<const ChipFacts*> {};

TEST_P(BothChips, NoRequestCrashesTheKernelOrSpoilsTheCard) {
  Rig rig(*GetParam());
  const EndpointOptions options{.gaudi3 = GetParam() == &kGaudi3};
  std::map<int, unsigned> outcomes;
  for (unsigned seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Mangler mangler(*rig.process, seed);
    Endpoint card(mangler, 0, options);
    mangler.active = true;
    for (int i = 0; i < 300; ++i) send_random_request(card, mangler.random);
    card.unmap_all();
    rig.process->end(true);
    rig.take_log();
    for (const auto& [error, count] : mangler.outcomes) outcomes[error] += count;
  }
  EXPECT_GT(outcomes[0], 1000);
  EXPECT_GE(outcomes.size(), 8);  // the rarest depend on the compiler and on addresses

  Endpoint a(*rig.process, 0, options);
  Endpoint b(*rig.process, 1, options);
  EXPECT_EQ(a.buffer_address, b.buffer_address);
  a.connect();
  b.connect();
  a.buffer[0] = 42;
  a.post(b.buffer_address, 1);
  a.ring();
  simulate(100us);
  EXPECT_EQ(b.buffer[0], 42);
}

INSTANTIATE_TEST_SUITE_P(Uverbs, BothChips, testing::Values(&kGaudi2, &kGaudi3),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace hblsim::test
