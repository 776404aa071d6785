// RoCE v2 over IPv6, with Debian's programs and Wireshark as the judges.
#include <gmock/gmock.h>

#include "tests/examples/simulation.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

// Each distinct line of these fields, in a capture of a server on card 0 and a client on card 1.
std::string captured(const std::string& server, const std::string& client,
                     const std::string& fields) {
  const Scratch scratch;
  const Simulation result =
      simulate_cleanly("--chip next --pcap " + scratch / "run.pcap" + " -- " + server +
                       " -d hbl_0 : " + client + " -d hbl_1 198.18.0.1");
  EXPECT_THAT(result.out, testing::Not(HasSubstr("invalid data")));
  // RoCE v2 sends no UDP checksum.
  return run("tshark --disable-protocol rpcordma -o udp.ignore_ipv6_zero_checksum:TRUE -T fields "
             "-E separator=, -e _ws.expert -r " +
             scratch / "run.pcap" + " " + fields + " | LC_ALL=C sort -u")
      .out;
}

TEST(NextIpv6, ConnectsAGlobalAddressToALinkLocalOne) {
  const std::string program = "ibv_rc_pingpong -c -n 5 -s 1000 -g ";
  // The length is that of UDP, the BTH, the payload or an AETH, and the ICRC.
  EXPECT_EQ(captured(program + "1", program + "2",
                     "-e ipv6.src -e ipv6.dst -e ipv6.plen -e infiniband.bth.opcode"),
            ",2001:2::c612:1,fe80::ff:fe00:100,1024,4\n,2001:2::c612:1,fe80::ff:fe00:100,28,17\n"
            ",fe80::ff:fe00:100,2001:2::c612:1,1024,4\n,fe80::ff:fe00:100,2001:2::c612:1,28,17\n");
}

TEST(NextIpv6, CarriesDatagrams) {
  const std::string program = "ibv_ud_pingpong -c -n 5 -s 1000 -g 1";
  EXPECT_EQ(captured(program, program, "-e ipv6.dst -e ipv6.hlim -e infiniband.bth.opcode"),
            ",2001:2::c612:1,1,100\n,2001:2::c612:101,1,100\n");
}

TEST(NextIpv6, RefusesAPeerOfTheOtherFamily) {
  EXPECT_THAT(simulate("--chip next -- ibv_rc_pingpong -d hbl_0 -g 1 : "
                       "ibv_rc_pingpong -d hbl_1 -g 0 127.0.0.1")
                  .err,
              HasSubstr("must be an IPv6 address, as GID 1 is"));
}

// The length is that of UDP, the BTH, the DETH, the payload and the ICRC.
TEST(NextIpv6, ADatagramsGrhLeadsBackToItsSender) {
  const Scratch scratch;
  const std::string script = scratch.write("grh.py", R"(
import ipaddress, struct
from pyverbs import addr, cq, device, enums, mr, pd, qp, wr

class End:
    def __init__(self, name):
        self.context = device.Context(name=name)
        self.pd, self.cq = pd.PD(self.context), cq.CQ(self.context, 8)
        self.mr = mr.MR(self.pd, 64, enums.IBV_ACCESS_LOCAL_WRITE)
        attributes = qp.QPAttr()
        attributes.qkey = 5
        self.qp = qp.QP(self.pd, qp.QPInitAttr(enums.IBV_QPT_UD, scq=self.cq, rcq=self.cq,
                                               cap=qp.QPCap(), sq_sig_all=0), attributes)
        self.qp.post_recv(wr.RecvWR(0, 1, [wr.SGE(self.mr.buf, 64, self.mr.lkey)]))

    def send(self, ah, peer):
        request = wr.SendWR(num_sge=1, sg=[wr.SGE(self.mr.buf, 4, self.mr.lkey)], send_flags=0)
        request.set_wr_ud(ah, peer.qp.qp_num, 5)
        self.qp.post_send(request)
        while not (done := peer.cq.poll()[1]):
            pass
        first, size, _, hops, source, target = struct.unpack('!IHBB16s16s', peer.mr.read(40, 0))
        print(first >> 28, first >> 22 & 63, size, hops, done[0].wc_flags,
              ipaddress.ip_address(source), ipaddress.ip_address(target))

a, b = End('hbl_0'), End('hbl_1')
route = addr.GlobalRoute(dgid=b.context.query_gid(1, 1), sgid_index=2, hop_limit=9, traffic_class=40)
a.send(addr.AH(a.pd, attr=addr.AHAttr(is_global=1, gr=route)), b)
sender = addr.GID(ipaddress.ip_address(b.mr.read(16, 8)).exploded)
route = addr.GlobalRoute(dgid=sender, sgid_index=1, hop_limit=255)
b.send(addr.AH(b.pd, attr=addr.AHAttr(is_global=1, gr=route)), a)
)");
  EXPECT_EQ(simulate_cleanly("--chip next -- /usr/bin/python3 " + script).out,
            "6 10 36 9 1 fe80::ff:fe00:0 2001:2::c612:101\n"
            "6 0 36 255 1 2001:2::c612:101 fe80::ff:fe00:0\n");
}

}  // namespace
}  // namespace hblsim::test
