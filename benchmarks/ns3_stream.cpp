// The yardstick: ns-3 sends paced 8 KiB UDP packets over one 100 Gb/s link. They carry no payload
// bytes, and nothing acknowledges them.
#include <ns3/core-module.h>
#include <ns3/internet-module.h>
#include <ns3/network-module.h>
#include <ns3/point-to-point-module.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr std::uint32_t kPayloadBytes = 8192;
constexpr std::uint64_t kGapPs = 661'920;  // a RoCE v2 packet's time on the wire
constexpr std::uint16_t kUdpPort = 4791;

std::uint64_t received = 0;

void send_next(const ns3::Ptr<ns3::Socket>& socket, std::uint64_t left) {
  socket->Send(ns3::Create<ns3::Packet>(kPayloadBytes));
  if (left > 1) ns3::Simulator::Schedule(ns3::PicoSeconds(kGapPs), &send_next, socket, left - 1);
}

void receive(ns3::Ptr<ns3::Socket> socket) {
  while (socket->Recv()) ++received;
}

}  // namespace

int main(int argc, char** argv) {
  const std::uint64_t packets = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 200'000;
  ns3::Time::SetResolution(ns3::Time::PS);
  ns3::NodeContainer nodes;
  nodes.Create(2);

  ns3::PointToPointHelper link;
  link.SetDeviceAttribute("DataRate", ns3::StringValue("100Gbps"));
  link.SetDeviceAttribute("Mtu", ns3::UintegerValue(9000));
  link.SetChannelAttribute("Delay", ns3::StringValue("200ns"));
  const ns3::NetDeviceContainer devices = link.Install(nodes);
  ns3::InternetStackHelper().Install(nodes);
  const auto addresses = ns3::Ipv4AddressHelper("10.0.0.0", "255.255.255.0").Assign(devices);

  const ns3::TypeId udp = ns3::UdpSocketFactory::GetTypeId();
  const auto sink = ns3::Socket::CreateSocket(nodes.Get(1), udp);
  sink->Bind(ns3::InetSocketAddress(ns3::Ipv4Address::GetAny(), kUdpPort));
  sink->SetRecvCallback(ns3::MakeCallback(&receive));
  const auto source = ns3::Socket::CreateSocket(nodes.Get(0), udp);
  source->Connect(ns3::InetSocketAddress(addresses.GetAddress(1), kUdpPort));

  ns3::Simulator::Schedule(ns3::MicroSeconds(1), &send_next, source, packets);
  ns3::Simulator::Run();
  ns3::Simulator::Destroy();
  std::printf("%llu data packets\n", static_cast<unsigned long long>(received));
  return received == packets ? 0 : 1;
}
