#pragma once

#include <fmt/core.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "testbench/traffic/random.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress {

// Writes one random case. Each case leaves some features out, so that the others get their turn
// undiluted. This class writes the setting, and a chip's subclass the work.
class Generator {
 public:
  // A port of card 0, and one of card 1 that it reaches.
  using Link = std::array<unsigned, 2>;
  struct Setting {
    const ChipFacts& chip;
    const std::vector<Link>& links;
    Random& random;
    bool legacy_checks;
    // For a port in RTL: linear and inline writes and NOPs, and no stalls of the model's engines.
    bool only_writes = false;
  };

  explicit Generator(const Setting& setting)
      : chip_(setting.chip),
        links_(setting.links),
        random_(setting.random),
        legacy_checks_(setting.legacy_checks),
        only_writes_(setting.only_writes) {}
  virtual ~Generator() = default;
  std::string write();

 protected:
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
    // Those of a 'qp' line whose own end is on `card`.
    std::string words(unsigned card) const;

    Link numbers;
    bool basic;
    bool checks_indices;
    std::vector<unsigned> cqs;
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
  bool on_next() const { return chip_.chip == Chip::kNext; }
  bool has_patcher() const { return chip_.chip == Chip::kGaudi3 && !legacy_checks_; }

  // The words of a 'qp' line that only this chip has.
  virtual std::string connection_options(const Connection& qp) = 0;
  virtual void write_work(const Connection& qp) = 0;
  // A QP of its own, with illegal work.
  virtual void write_victim() = 0;

  std::string take_number(const char* key);
  std::uint64_t choose_timeout();
  std::uint64_t choose_count(const Connection& qp, bool burst);
  bool choose_burst(const Connection& qp) { return random_.percent(qp.entries > 256 ? 60 : 20); }
  std::uint64_t choose_size(const Connection& qp, bool small);
  // Repeats either move on, or pile up on the same bytes, where their order and number show.
  bool choose_to_step(std::uint64_t count, std::uint64_t step);
  std::string place(unsigned card, std::uint32_t asid, std::uint64_t bytes, std::uint64_t alignment,
                    bool device);
  std::string pacing(std::uint64_t count);

  const ChipFacts& chip_;
  const std::vector<Link>& links_;
  Random& random_;
  bool legacy_checks_;
  bool only_writes_;
  unsigned victims_ = 0;
  std::vector<std::uint32_t> asids_;
  std::vector<PortChoice> ports_;

 private:
  void write_settings();
  void write_faults();
  void write_ports();
  void write_cq(unsigned card, const PortChoice& port, unsigned number);
  void write_buffers();
  void write_connections();
  void write_changes();

  std::string text_;
  bool pages_64k_ = false;
  bool crowded_ = false;
  unsigned numbers_taken_ = 0;
  std::vector<Area> areas_;
  std::vector<Connection> connections_;
};

std::unique_ptr<Generator> next_generator(const Generator::Setting& setting);

}  // namespace hblsim::stress
