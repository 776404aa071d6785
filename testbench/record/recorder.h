#pragma once

#include <string>

#include "sim/core/timed_event.h"
#include "sim/probes/trace_hash.h"
#include "testbench/record/recording.h"

namespace hblsim::record {

// Writes down all that the host does at the cards' sockets. Reading a register changes nothing, so
// reads are left out.
class Recorder : private Probe {
 public:
  Recorder(const std::filesystem::path& path, const Header& header, Probes& probes)
      : writer_(path, header) {
    probes.add(*this);
    probes.add(hash_);
  }

  // Throws if anything could not be written.
  void close() {
    const std::string hash = hash_.text();
    writer_.add(head(Kind::kEnd, 0, 0),
                {reinterpret_cast<const std::uint8_t*>(hash.data()), hash.size()});
    writer_.close();
  }

 private:
  static RecordHead head(Kind kind, unsigned card, std::uint64_t address) {
    return {kind,
            ModelEvents::inside(),
            static_cast<std::uint16_t>(card),
            ModelEvents::fired_now(),
            now().count(),
            address};
  }

  void register_write(unsigned card, std::uint64_t address, Raw data, Time delay) override {
    RecordHead record = head(Kind::kRegisterWrite, card, address);
    record.delay_ps = delay.count();
    writer_.add(record, data);
  }

  void dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time /*at*/) override {
    RecordHead record = head(write ? Kind::kDmaWrite : Kind::kDmaRead, card, bus_address);
    if (write) record.data_crc = crc(data);
    writer_.add(record, write ? Raw{} : data);
  }

  Writer writer_;
  TraceHash hash_;
};

}  // namespace hblsim::record
