#include "analysis/timeline.h"

#include <fmt/core.h>

#include <chrono>
#include <span>

#include "formats/registers.h"

namespace hblsim {
namespace {

// Above every pid, since viewers take a thread of its process's number for the main one.
constexpr std::uint64_t kFirstTid = 1'000'000;

// Viewers keep whole nanoseconds. Rounding the ends, and not the lengths, keeps slices nested.
std::int64_t whole_ns(Time time) {
  return std::chrono::floor<std::chrono::nanoseconds>(time).count();
}

std::string in_us(std::int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

}  // namespace

Timeline::Timeline(const std::filesystem::path& path) : file_(path), next_tid_(kFirstTid) {
  file_.write(R"({"displayTimeUnit":"ns","otherData":{"hblsim_timeline":1},"traceEvents":[)");
}

void Timeline::close() {
  file_.write("\n]}\n");
  file_.close();
}

void Timeline::add_event(char phase, Lane lane, std::string_view fields) {
  file_.write(fmt::format("{}\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},{}}}",
                          std::exchange(separator_, ","), phase, lane.pid, lane.tid, fields));
}

void Timeline::add_slice(Lane lane, std::string_view name, Time start, Time end,
                         std::string_view args) {
  add_event('X', lane,
            fmt::format(R"("name":"{}","cat":"wqe","ts":{},"dur":{},"args":{{{}}})", name,
                        in_us(whole_ns(start)), in_us(whole_ns(end) - whole_ns(start)), args));
}

// Each end binds to the innermost slice around it.
void Timeline::add_flow(Lane from, Time leaves, Lane to, Time arrives) {
  const auto fields = [id = ++flows_](Time at) {
    return fmt::format(R"("name":"flow","cat":"wqe","id":{},"bp":"e","ts":{})", id,
                       in_us(whole_ns(at)));
  };
  add_event('s', from, fields(leaves));
  add_event('f', to, fields(arrives));
}

Timeline::Lane Timeline::take_lane(PortId port, Role role, Time start, Time end) {
  Lane lane{1 + port.card * formats::regs::kPorts + port.port, next_tid_};
  if (!lanes_.contains(lane.pid)) {
    add_event('M', lane,
              fmt::format(R"("name":"process_name","args":{{"name":"{}"}})", to_string(port)));
  }
  Lanes& lanes = lanes_[lane.pid][role];
  if (!lanes.empty() && lanes.top().first <= start) {
    lane.tid = lanes.top().second;
    lanes.pop();
  } else {
    ++next_tid_;
    add_event('M', lane,
              fmt::format(R"("name":"thread_name","args":{{"name":"{}"}})",
                          role == Role::kRequester ? "requester" : "responder"));
  }
  lanes.emplace(end, lane.tid);
  return lane;
}

void Timeline::take(const WqeRecord& wqe) {
  const Lane home = take_lane(wqe.port, Role::kRequester, wqe.start, wqe.end);
  const std::string which = fmt::format(R"("qp":{},"index":{})", wqe.qpn, wqe.index);
  add_slice(home, fmt::format("{} {} B", wqe.operation, wqe.bytes), wqe.start, wqe.end,
            fmt::format(R"({},"packets":{},"resent_packets":{})", which, wqe.packets,
                        wqe.resent_packets));

  Time start = wqe.start;
  Lane last_lane = home;
  Time last_middle = start;
  for (const WqeRecord::Leg& leg : std::span(wqe.legs).first(wqe.leg_count)) {
    const auto stage = static_cast<std::size_t>(leg.stage);
    const Lane lane = leg.stage == Stage::kRemoteWrite && wqe.responder && wqe.operation != "read"
                          ? take_lane(wqe.responder->port, Role::kResponder, start, leg.end)
                          : home;
    add_slice(lane, kStageNames[stage], start, leg.end,
              fmt::format(R"({},"service_ns":{},"waiting_ns":{})", which,
                          to_ns(wqe.stages[stage].service), to_ns(wqe.stages[stage].waiting)));
    const Time middle = start + (leg.end - start) / 2;
    if (lane.tid != last_lane.tid) add_flow(last_lane, last_middle, lane, middle);
    last_lane = lane;
    last_middle = middle;
    start = leg.end;
  }
}

}  // namespace hblsim
