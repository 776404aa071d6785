#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "testbench/traffic/random.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress {

// Writes one random case. Each case leaves some features out, so that the others get their turn
// undiluted. generate.cpp has the setting, generate_work.cpp the legal work, and
// generate_errors.cpp the rest.
class Generator {
 public:
  Generator(const ChipFacts& chip, Random& random) : chip_(chip), random_(random) {}
  std::string write();

 private:
  static constexpr std::uint64_t kBufferBytes = 160 << 10;

  enum class Serves : std::uint8_t { kNothing, kReads, kRendezvous };
  struct Area {
    std::string name;
    unsigned card;
    std::uint32_t asid;
    Memory memory;
    std::uint64_t pages;
    bool sound;
    std::uint64_t taken = 0;
  };
  struct Connection {
    std::string name;
    unsigned card;
    std::array<std::uint32_t, 2> asids;
    std::uint32_t entries;
    std::uint32_t mtu_bytes;
    bool wide;
    bool checks_indices;
    Serves serves;
  };
  struct PortChoice {
    unsigned number;
    bool basic;
    bool checks_indices;
    std::vector<unsigned> cqs;
  };
  struct Shape {
    std::string words;
    std::uint64_t read_bytes;
    std::uint64_t written_bytes;
    std::uint64_t alignment = 1;
    bool needs_device = false;
  };

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  // " WORD" with the given chance, or else nothing.
  std::string maybe(unsigned percent, const std::string& word) {
    return random_.percent(percent) ? ' ' + word : "";
  }
  bool gaudi2() const { return chip_.chip == Chip::kGaudi2; }

  void write_settings();
  void write_faults();
  void write_ports();
  void write_cq(unsigned card, unsigned port, unsigned number);
  void write_buffers();
  void write_connections();
  std::string take_number(const char* key);
  void write_changes();

  void write_work(const Connection& qp);
  Shape linear(const Connection& qp, bool small);
  Shape strided(bool small);
  void add_arithmetic(Shape& shape, bool may_resize);
  std::string place(unsigned card, std::uint32_t asid, std::uint64_t bytes, std::uint64_t alignment,
                    bool device);
  std::string pacing(std::uint64_t count);
  std::string signals();

  void write_victim();
  void write_wild_entries(const std::string& qp);

  const ChipFacts& chip_;
  Random& random_;
  std::string text_;
  bool pages_64k_ = false;
  bool crowded_ = false;
  unsigned numbers_taken_ = 0;
  unsigned victims_ = 0;
  std::vector<std::uint32_t> asids_;
  std::vector<PortChoice> ports_;
  std::vector<Area> areas_;
  std::vector<Connection> connections_;
};

}  // namespace hblsim::stress
