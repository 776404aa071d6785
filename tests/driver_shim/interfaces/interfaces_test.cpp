// The ports' network interfaces and RDMA netlink, as Debian's own tools see them.
#include <gmock/gmock.h>

#include "tests/examples/simulation.h"

namespace hblsim::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

const std::string kFolder = TEST_SOURCE_DIR;

// With single spaces, and none at the end of a line.
std::string output_of(const std::string& options, const std::string& script) {
  const Scratch scratch;
  const Outcome outcome = run("PATH=$PATH:/usr/sbin hblsim run -q " + options + " -- bash " +
                              scratch.write("script", script) + " | sed -E 's/\\s+/ /g; s/ $//'");
  EXPECT_EQ(outcome.err, "");
  return outcome.out;
}

const std::string kTwoPorts = "--chip next --set driver.next_ports=2";

TEST(Interfaces, IpShowsThemAfterTheMachinesOwn) {
  EXPECT_EQ(output_of(kTwoPorts, R"(
    ip -br link | head -1 | cut -c1-2
    ip -br link | tail -2
    ip -br address | tail -1
    ip -br -4 address show dev enp25s0
    ip -br -6 address show dev enp25s0 scope global)"),
            "lo\n"
            "enp51s0 UP 02:00:00:00:01:00 <BROADCAST,MULTICAST,UP,LOWER_UP>\n"
            "enp51s0d1 UP 02:00:00:00:01:01 <BROADCAST,MULTICAST,UP,LOWER_UP>\n"
            "enp51s0d1 UP 198.18.1.2/15 2001:2::c612:102/64 fe80::ff:fe00:101/64\n"
            "enp25s0 UP 198.18.0.1/15\n"
            "enp25s0 UP 2001:2::c612:1/64\n");
}

TEST(Interfaces, AGaudisExternalPortsHaveTheAddressesOfTheirGids) {
  EXPECT_EQ(output_of("--set driver.netdev_down_mask=0x400000", R"(
    ip -br address | grep enp25
    cat /sys/class/infiniband/hbl_0/ports/9/{gids/{0,3},gid_attrs/ndevs/3})"),
            "enp25s0d8 UP 198.18.0.9/15 fe80::ff:fe00:8/64\n"
            "enp25s0d22 DOWN 198.18.0.23/15 fe80::ff:fe00:16/64\n"
            "enp25s0d23 UP 198.18.0.24/15 fe80::ff:fe00:17/64\n"
            "fe80:0000:0000:0000:0000:00ff:fe00:0008\n0000:0000:0000:0000:0000:ffff:c612:0009\n"
            "enp25s0d8\n");
}

TEST(Interfaces, RoutesLeadToThem) {
  EXPECT_EQ(output_of(kTwoPorts, R"(
    ip route get 198.18.1.2 | head -1
    ip route get 198.19.0.200 oif enp51s0 | head -1
    ip route show dev enp25s0d1
    ip -6 route show dev enp25s0d1
    ip route show table local | grep -c 198.18)"),
            "local 198.18.1.2 dev lo src 198.18.1.2\n"
            "198.19.0.200 dev enp51s0 src 198.18.1.1\n"
            "198.18.0.0/15 proto kernel scope link src 198.18.0.2\n"
            "2001:2::/64 proto kernel\nfe80::/64 proto kernel\n4\n");
}

// It uses the ioctls, and neither netlink nor sysfs.
TEST(Interfaces, IfconfigShowsThem) {
  const std::string out = output_of(kTwoPorts, "ifconfig | grep -A2 ^enp51s0d1");
  EXPECT_THAT(out, HasSubstr("<UP,BROADCAST,RUNNING,MULTICAST> mtu 8192\n inet 198.18.1.2 netmask "
                             "255.254.0.0 broadcast 198.19.255.255\n ether 02:00:00:00:01:01"));
}

Outcome isolated(const std::string& command) { return run(kFolder + "/isolated.sh " + command); }

class Sockets : public testing::TestWithParam<bool> {};

TEST_P(Sockets, StayWithinTheRun) {
  const Outcome control = isolated("bash -c 'echo >/dev/udp/198.18.0.1/7'");
  if (control.status == 77) GTEST_SKIP() << "no network namespace: " << control.err;
  ASSERT_EQ(control.out, "1 frames left the machine\n") << control.err;
  const Outcome outcome = isolated("hblsim run --chip next -- /usr/bin/python3 " + kFolder +
                                   "/sockets.py" + (GetParam() ? " --join" : ""));
  EXPECT_EQ(outcome.out, "0 frames left the machine\n") << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("Ran 12 tests"));
}
INSTANTIATE_TEST_SUITE_P(Interfaces, Sockets, testing::Bool(),
                         [](const auto& each) { return each.param ? "lockstep" : "free"; });

TEST(RdmaNetlink, ShowsDevicesAndLinks) {
  EXPECT_EQ(output_of(kTwoPorts + " --set driver.netdev_down_mask=2",
                      "rdma dev show hbl_1; rdma link; rdma link show hbl_1/1"),
            "1: hbl_1: node_type ca fw 1.18.0 node_guid 0000:00ff:fe00:0100 sys_image_guid "
            "0000:00ff:fe00:0100\n"
            "link hbl_0/1 state ACTIVE physical_state LINK_UP netdev enp25s0\n"
            "link hbl_0/2 state DOWN physical_state DISABLED netdev enp25s0d1\n"
            "link hbl_1/1 state ACTIVE physical_state LINK_UP netdev enp51s0\n"
            "link hbl_1/2 state DOWN physical_state DISABLED netdev enp51s0d1\n"
            "link hbl_1/1 state ACTIVE physical_state LINK_UP netdev enp51s0\n");
  EXPECT_EQ(output_of("", "rdma link | wc -l; rdma link | grep -c netdev"), "48\n6\n");
}

// The server makes one of each object, and a CQ for its receive depth and one more, and then waits.
TEST(RdmaNetlink, ShowsAProgramsResources) {
  const std::string out = output_of(kTwoPorts, R"(
    ibv_rc_pingpong -d hbl_1 -i 2 -g 0 -s 5000 -n 1 -r 255 >/dev/null &
    until rdma resource show qp | grep -q INIT; do sleep 0.01; done
    rdma resource
    for kind in qp cq mr pd ctx; do rdma resource show $kind; done | sed "s/pid $!/pid PID/"
    rdma resource show qp link hbl_1/1
    ibv_rc_pingpong -d hbl_0 -g 0 -s 5000 -n 1 198.18.1.2 >/dev/null
    wait
    rdma resource show hbl_1)");
  EXPECT_THAT(out, HasSubstr("0: hbl_0: pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0 srq 0\n"
                             "1: hbl_1: pd 1 cq 1 qp 1 cm_id 0 mr 1 ctx 1 srq 0\n"));
  EXPECT_THAT(out, ContainsRegex("link hbl_1/2 lqpn 2 rqpn 0 type RC state INIT .* pid PID"));
  EXPECT_THAT(out, HasSubstr(" cqe 256 users 2 "));
  EXPECT_THAT(out, HasSubstr(" mrlen 5000 "));
  EXPECT_EQ(occurrences(out, "pid PID comm ibv_rc_pingpong"), 5) << out;
  EXPECT_THAT(out, testing::EndsWith("1: hbl_1: pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0 srq 0\n"));
}

TEST(RdmaNetlink, ShowsAListenerWhichTakesIpv6Connections) {
  for (const std::string address : {"2001:2::c612:101", "fe80::ff:fe00:100%enp51s0"}) {
    const std::string out = output_of(kTwoPorts, "a=" + address + R"(
      rping -s -a $a -p 7000 -V -C 3 >/dev/null 2>&1 &
      until rdma resource show cm_id | grep LISTEN; do sleep 0.01; done
      rping -c -a ${a/enp51/enp25} -p 7000 -Vv -C 3 2>&1 | grep -c '^ping data'
      wait)");
    EXPECT_THAT(out, ContainsRegex("^link hbl_1/1 .*state LISTEN ps TCP .*comm rping src-addr "
                                   ".?(2001:2|fe80)::.*:7000 .*\n3\n$"));
  }
}

TEST(FewPorts, IbstatShowsThemAndVerbsHaveNoOthers) {
  const std::string out = output_of("--chip next --set driver.next_ports=9", "ibstat hbl_1");
  EXPECT_THAT(out, HasSubstr("Number of ports: 9\n"));
  EXPECT_EQ(occurrences(out, "State: Active\n Physical state: LinkUp\n Rate: 200\n"), 9) << out;
  EXPECT_EQ(occurrences(output_of(kTwoPorts, "ibv_devinfo -d hbl_0"), "PORT_ACTIVE"), 2);
  EXPECT_THAT(simulate(kTwoPorts + " -- ibv_rc_pingpong -d hbl_0 -i 3 -g 0").err,
              HasSubstr("port_num is 3, but must be 1 to 2"));
}

}  // namespace
}  // namespace hblsim::test
