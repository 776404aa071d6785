// The file that --record writes. docs/reference/replay.md gives its layout.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/core/time.h"
#include "sim/fabric/topology.h"
#include "sim/probes/output_file.h"

namespace hblsim::record {

// What it takes to build the same model again.
struct Header {
  std::string release;
  std::string chip;
  std::string seed;
  std::vector<std::string> settings;  // KEY=VALUE
  std::vector<std::string> faults;
  std::vector<std::string> rtl;
  Topology topology;
  double back_pressure = 0;  // on the RTL
};

enum class Kind : std::uint8_t { kRegisterWrite = 1, kDmaRead = 2, kDmaWrite = 3, kEnd = 4 };

// As it lies in the file, before its data.
struct RecordHead {
  Kind kind;
  std::uint8_t nested;  // the host acted within a DMA or an interrupt
  std::uint16_t card;
  std::uint32_t fired;  // the model's events, at this time and before this record
  std::int64_t at_ps;
  std::uint64_t address;
  std::uint32_t data_bytes;
  std::uint32_t data_crc;  // of a DMA write, whose data is not kept
  std::int64_t delay_ps;   // of a register write
};

struct Record : RecordHead {
  Time at() const { return Time{at_ps}; }

  std::vector<std::uint8_t> data;  // of the last record: the trace hash
};

std::uint32_t crc(std::span<const std::uint8_t> data);

class Writer {
 public:
  // Throws if the file cannot be made; close() reports any later failure.
  Writer(const std::filesystem::path& path, const Header& header);

  void add(RecordHead head, std::span<const std::uint8_t> data);
  void close();

 private:
  void write_block();

  OutputFile file_;
  std::string block_;
  std::uint32_t blocks_ = 0;
};

class Reader {
 public:
  // Reads the whole file once, so that a damaged one is refused before anything runs. Throws
  // std::invalid_argument, which names the file and what is wrong with it.
  explicit Reader(const std::filesystem::path& path);

  const Header& header() const { return header_; }
  // Nothing after the record of Kind::kEnd.
  std::optional<Record> next();

 private:
  [[noreturn]] void refuse(const std::string& why) const;
  void start();
  void read_block();

  std::filesystem::path path_;
  std::ifstream file_;
  std::uint64_t file_bytes_ = 0;
  Header header_;

  std::vector<std::uint8_t> block_;
  std::uint32_t blocks_ = 0;
  std::size_t used_ = 0;
  std::int64_t latest_ps_ = 0;
  bool ended_ = false;
};

}  // namespace hblsim::record
