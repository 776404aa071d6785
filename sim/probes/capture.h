#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <vector>

#include "sim/config/site.h"
#include "sim/probes/output_file.h"
#include "sim/probes/probe.h"

struct pcap_dumper;

namespace hblsim {

// Writes a pcap file of the frames that the cards send and the pause frames that a switch sends
// them, in order of simulated time. Failures throw std::runtime_error.
class Capture : public Probe {
 public:
  explicit Capture(const std::filesystem::path& path);

  void sent(PortId where, const Packet& packet, Time at) override;
  void received(PortId where, const Packet& packet, Time at) override;

  void close();

 private:
  void add(const Packet& packet, Time at);
  void write_until(Time limit);

  OutputFile file_;
  pcap_dumper* dumper_;  // another name for the file's stream
  // Ports tell of a frame before it has left, each by a different margin.
  std::multimap<Time, std::vector<std::uint8_t>> waiting_;
};

}  // namespace hblsim
