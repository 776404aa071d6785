// Turns the CQEs of a CQ's rings into work completions.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <deque>
#include <map>
#include <span>

#include "formats/abi/rings.h"

namespace hblsim::provider {

class Connection;

class Completions {
 public:
  explicit Completions(formats::abi::Generation generation) : generation_(generation) {}

  void add_port(unsigned port, const formats::abi::CompletionRing::Place& place);

  // Only the rings of ports with a connection attached are read.
  void attach(unsigned port, std::uint32_t hardware_number, Connection& connection);
  void detach(unsigned port, std::uint32_t hardware_number);

  void push(const ibv_wc& completion) { ready_.push_back(completion); }
  void discard(std::uint32_t qp_num);

  // Hands every CQE that has arrived to its connection.
  void harvest();

  int poll(std::span<ibv_wc> out);

 private:
  struct Port {
    formats::abi::CompletionRing ring;
    std::map<std::uint32_t, Connection*> connections;

    void harvest();
  };

  void look_for_errors();

  formats::abi::Generation generation_;
  std::map<unsigned, Port> ports_;
  std::deque<ibv_wc> ready_;
  std::chrono::steady_clock::time_point quiet_since_;
  unsigned empty_polls_ = 0;
};

}  // namespace hblsim::provider
