#include "provider/gaudi/standard/completions.h"

#include <algorithm>
#include <vector>

#include "provider/gaudi/standard/connection.h"

namespace hblsim::provider {

void Completions::add_port(unsigned port, const formats::abi::CompletionRing::Place& place) {
  ports_.emplace(port, Port{{generation_, place}});
}

void Completions::attach(unsigned port, std::uint32_t hardware_number, Connection& connection) {
  Port& place = ports_.at(port);
  place.harvest();  // the number's last owner may have left CQEs
  place.connections[hardware_number] = &connection;
}

void Completions::detach(unsigned port, std::uint32_t hardware_number) {
  ports_.at(port).connections.erase(hardware_number);
}

void Completions::discard(std::uint32_t qp_num) {
  std::erase_if(ready_, [&](const ibv_wc& completion) { return completion.qp_num == qp_num; });
}

void Completions::Port::harvest() {
  ring.drain([&](const formats::abi::Completion& cqe) {
    const auto owner = connections.find(cqe.qpn);
    if (cqe.requester && owner != connections.end())
      owner->second->send_queue().retire(cqe.wqe_index);
  });
}

void Completions::harvest() {
  for (auto& entry : ports_) {
    if (!entry.second.connections.empty()) entry.second.harvest();
  }
}

int Completions::poll(std::span<ibv_wc> out) {
  if (ready_.size() < out.size()) harvest();
  if (ready_.empty()) look_for_errors();
  const auto count = static_cast<int>(std::min(out.size(), ready_.size()));
  std::copy_n(ready_.begin(), count, out.begin());
  ready_.erase(ready_.begin(), ready_.begin() + count);
  if (count != 0) empty_polls_ = 0;
  return count;
}

// The NIC reports an error only as an event, and the event queue is the program's to read. So when
// work stays outstanding and nothing completes, ask the driver about it.
void Completions::look_for_errors() {
  constexpr unsigned kPollsOnTrust = 4;
  constexpr std::chrono::milliseconds kPatience{1};
  if (empty_polls_ < kPollsOnTrust) {
    if (++empty_polls_ == kPollsOnTrust) quiet_since_ = std::chrono::steady_clock::now();
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (now - quiet_since_ < kPatience) return;
  quiet_since_ = now;

  std::vector<Connection*> waiting;  // a failed one detaches itself
  for (const auto& port : ports_) {
    for (const auto& entry : port.second.connections) {
      if (!entry.second->send_queue().idle()) waiting.push_back(entry.second);
    }
  }
  for (Connection* connection : waiting) connection->check_health();
}

}  // namespace hblsim::provider
