#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/script.h"
#include "hblsim.h"
#include "sim/card_dma.h"
#include "sim/fabric/cluster.h"
#include "testbench/traffic/player.h"

namespace hblsim::api {

struct Setup {
  std::string chip;
  std::string topology;
  std::vector<std::string> settings;
  std::vector<Fault> faults;
  std::uint64_t seed = 1;
  std::optional<std::string> traffic;
  std::uint32_t own_cards = 0;

  static Setup of_case(std::string traffic, std::uint32_t own_cards);
};

const ChipFacts& chip_or_default(std::string_view name);

// What hblsim.h promises, in C++. `loop` must be current, from its making to its end. Its functions
// throw std::invalid_argument.
class Instance : private Probe {
 public:
  using Bytes = std::vector<std::uint8_t>;
  struct Event {
    hblsim_event header;
    Bytes data;
  };

  Instance(SteppedLoop& loop, const Setup& setup);
  ~Instance() override;

  void reset(unsigned card);
  void write_registers(unsigned card, std::uint64_t address, Raw from);
  void read_registers(unsigned card, std::uint64_t address, std::span<std::uint8_t> into);
  void access_memory(unsigned card, const DmaAccess& access);

  void take_dma(unsigned card);
  // With no bytes given at all, the access fails.
  void end_dma(unsigned card, std::optional<Raw> answer);
  void take_port(PortId where);
  void send_frame(PortId where, Raw frame);

  void answer_register_read(Raw answer);
  void interrupt(unsigned card, unsigned vector);
  void retire(PortId where, std::uint32_t qpn, std::uint32_t index);
  void idle();

  std::optional<Event> run(Time until);
  Time next_time();

 private:
  struct Node;
  class Cable;

  Node& node(unsigned card);
  void check_port(PortId where);
  void start_case(const std::string& text, std::uint64_t seed);
  bool case_may_go_on();
  bool is_callers(unsigned card) const { return card < 2 && (own_cards_ >> card & 1) != 0; }
  void require_callers(unsigned card) const;
  bool divert(unsigned card, const DmaAccess& access, Time delay);
  void emit(hblsim_event header, Raw data = {});
  void emit_text(hblsim_event_kind kind, std::string_view text);
  void register_write(unsigned card, std::uint64_t address, Raw data, Time delay) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;

  SteppedLoop& loop_;
  std::deque<Event> events_;
  TimedQueue<Event> later_{[this](const Event& event) { emit(event.header, event.data); }};
  TimedEvent frames_back_{[] {}};
  bool caller_writes_ = false;

  CardParams params_;
  FabricParams fabric_;
  Log log_{[this](std::string_view line) { emit_text(HBLSIM_MESSAGE, line); }};
  Probes probes_;
  std::optional<Cluster> cluster_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Cable>> cables_;

  // A reduction's frame lacks the top bits of its address, and a case may have buffers that differ
  // in those alone.
  std::map<std::array<std::uint64_t, 3>, std::uint64_t> reduced_at_;
  std::uint32_t own_cards_;
  std::optional<std::span<std::uint8_t>> unanswered_read_;
  bool read_answered_ = false;
  stress::Traffic traffic_;
  std::optional<stress::Player> player_;
  std::optional<Script> case_;
};

}  // namespace hblsim::api
