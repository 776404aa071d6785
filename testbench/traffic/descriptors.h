#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "testbench/driver/descriptor_fifo.h"
#include "testbench/traffic/buffers.h"

namespace hblsim::stress {

// Gives the work of a traffic file's collective QPs to the patchers.
class Descriptors {
 public:
  Descriptors(const Traffic& traffic, Drivers& drivers) : traffic_(traffic), drivers_(drivers) {}

  // One end has room for its part of a message. When all have, the descriptor goes out.
  void post(const Work& work, std::size_t member, std::uint64_t repeat);

 private:
  // One card's ends of a collective QP.
  struct Group {
    std::uint32_t id = 0;
    std::uint32_t ports = 0;
    std::vector<bench::DescriptorFifo*> fifos;  // one for each macro
    std::vector<std::uint64_t> posted;          // by member
  };

  Group& group_of(const Work& work);
  static void push(const Group& group, const formats::patcher::Message& message);

  const Traffic& traffic_;
  Drivers& drivers_;
  std::map<std::size_t, Group> groups_;  // by first end
  // By card, port, ASID and the macro's ports.
  std::map<std::tuple<unsigned, unsigned, std::uint32_t, unsigned>, bench::DescriptorFifo> fifos_;
};

}  // namespace hblsim::stress
