#include "sim/probes/capture.h"

#include <pcap/pcap.h>

#include <memory>
#include <stdexcept>

#include "sim/probes/frame.h"

namespace hblsim {

Capture::Capture(const std::filesystem::path& path) : file_(path) {
  constexpr int kSnapshotBytes = 65535;
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(
      pcap_open_dead_with_tstamp_precision(DLT_EN10MB, kSnapshotBytes, PCAP_TSTAMP_PRECISION_NANO),
      pcap_close);
  dumper_ = pcap_dump_fopen(format.get(), file_.stream());
  if (dumper_ == nullptr) throw std::runtime_error(pcap_geterr(format.get()));
}

void Capture::sent(PortId /*where*/, const Packet& packet, Time at) { add(packet, at); }

void Capture::received(PortId /*where*/, const Packet& packet, Time at) {
  if (packet.kind == PacketKind::kPause && packet.source_mac == kSwitchMac) add(packet, at);
}

void Capture::add(const Packet& packet, Time at) {
  waiting_.emplace(at, encode_frame(packet));
  write_until(now());
}

void Capture::write_until(Time limit) {
  while (!waiting_.empty() && waiting_.begin()->first <= limit) {
    const auto frame = waiting_.extract(waiting_.begin());
    const auto ns = std::chrono::floor<std::chrono::nanoseconds>(frame.key()).count();
    const auto bytes = static_cast<bpf_u_int32>(frame.mapped().size());
    const pcap_pkthdr header{{ns / 1'000'000'000, ns % 1'000'000'000}, bytes, bytes};
    pcap_dump(reinterpret_cast<u_char*>(dumper_), &header, frame.mapped().data());
    file_.check();
  }
}

void Capture::close() {
  write_until(kNever);
  file_.close();
}

}  // namespace hblsim
