// WQEs as slices and flows in the Trace Event format, which Perfetto opens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <queue>
#include <string>
#include <utility>
#include <vector>

#include "analysis/wqe_record.h"
#include "sim/probes/output_file.h"

namespace hblsim {

// A port is a process. Slices of one thread must nest, so WQEs that overlap get a lane each.
class Timeline : public WqeSink {
 public:
  explicit Timeline(const std::filesystem::path& path);

  void take(const WqeRecord& wqe) override;
  void close();

 private:
  enum class Role : std::uint8_t { kRequester, kResponder };
  struct Lane {
    unsigned pid;
    std::uint64_t tid;
  };
  using BusyLane = std::pair<Time, std::uint64_t>;  // until when; tid
  using Lanes = std::priority_queue<BusyLane, std::vector<BusyLane>, std::greater<>>;

  Lane take_lane(PortId port, Role role, Time start, Time end);
  void add_event(char phase, Lane lane, std::string_view fields);
  void add_slice(Lane lane, std::string_view name, Time start, Time end, std::string_view args);
  void add_flow(Lane from, Time leaves, Lane to, Time arrives);

  OutputFile file_;
  const char* separator_ = "";
  std::map<unsigned, std::map<Role, Lanes>> lanes_;  // by pid
  std::uint64_t next_tid_;
  std::uint64_t flows_ = 0;
};

}  // namespace hblsim
