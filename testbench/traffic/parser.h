#pragma once

#include <fmt/core.h>

#include <map>
#include <set>
#include <stdexcept>
#include <string>

#include "testbench/traffic/statement.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress {

// Builds a Traffic line by line. parser.cpp has the declarations, parse_work.cpp the work,
// parse_collective.cpp what only Gaudi3 has, and parse_next.cpp what only next has.
class Parser {
 public:
  Parser(std::string_view name, const ChipFacts& chip, bool legacy_checks);

  void take(Statement& line);
  Traffic finish();

 private:
  static constexpr std::uint64_t kMaxBufferBytes = 1 << 30;
  static constexpr std::uint64_t kMaxAsid = formats::regs::kAsids - 1;

  struct Group {
    std::size_t first_end;
    std::size_t qps;
  };
  // A place in a buffer, and how many bytes lie between what is touched there and its end.
  struct Place {
    std::uint64_t address;
    std::uint64_t room;
    std::uint32_t key;
  };

  template <class... Args>
  static void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
    if (!holds) throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
  }

  void refuse_other_chips_words(Statement& line) const;
  void declare_buffer(Statement& line);
  void declare_port(Statement& line);
  void declare_qp(Statement& line);
  void set_up_cq(Statement& line);
  void remap(Statement& line);
  void ring(Statement& line);
  void post(Statement& line);

  void read_end(Statement& line, const std::string& prefix, End& end) const;
  void add_end(End end);
  std::size_t add_buffer(Buffer buffer, std::optional<std::uint64_t> address);
  void check_overlaps() const;
  PortPlan& port_at(unsigned card, unsigned number);
  PortPlan& read_port(Statement& line);
  std::size_t buffer_named(std::string_view name) const;
  Group group_named(Statement& line) const;
  // The current phase, or a new one if `after_quiet` and it has work.
  Phase& phase(bool after_quiet);

  void read_pacing(Statement& line, Work& work) const;
  void read_arithmetic(Statement& line, bench::WorkRequest& request) const;
  void read_places(Statement& line, Work& work, const End& source, const End& target);
  Place read_place(Statement& line, std::string_view key, const End& owner, std::uint64_t bytes,
                   const Work& work);
  void add_work(Work work, bool planted);

  void declare_collective(Statement& line);
  void add_collective(Statement& line, const End& near, const End& far);
  void read_split(Statement& line, Work& work) const;
  std::vector<Split::Slice> slices_of(const Split& cut, std::size_t first_end,
                                      std::size_t qps) const;

  static void read_rights(Statement& line, const std::string& key, std::uint8_t& rights);
  static void read_service(Statement& line, End& near, End& far);
  void declare_window(Statement& line, std::string name);
  void reregister(Statement& line);
  void resize(Statement& line);
  std::uint32_t& window_key(std::string_view name);
  std::uint32_t read_key(Statement& line, std::string_view key, std::uint32_t right);
  void post_on_window(Statement& line, Work work);
  void post_on_next(Statement& line, Work work);
  // Drops the implied receives of the ends that post their own, and checks that there are enough.
  void settle_receives();

  Traffic traffic_;
  std::map<std::string, std::size_t, std::less<>> buffers_;
  std::map<std::string, Group, std::less<>> groups_;
  std::map<std::pair<unsigned, std::uint32_t>, unsigned> slots_taken_;  // by card and ASID
  std::map<std::pair<unsigned, unsigned>, std::set<std::uint32_t>>
      qpns_;                                       // by card, and Gaudi's port
  std::map<unsigned, std::uint32_t> collectives_;  // by card
  std::set<std::size_t> fed_ends_;
  std::set<std::size_t> receiving_ends_;
  // As the lines so far leave them.
  std::map<std::string, std::uint32_t, std::less<>> window_keys_;
  std::map<std::uint32_t, std::uint64_t> bases_;      // by key; 0 unless it is zero-based
  std::map<std::size_t, unsigned> sends_with_place_;  // the first such line, by the receiving end
};

}  // namespace hblsim::stress
