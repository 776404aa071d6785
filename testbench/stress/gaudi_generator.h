#pragma once

#include <map>

#include "testbench/stress/generator.h"

namespace hblsim::stress {

// gaudi_work.cpp has the legal work, gaudi_collective.cpp the patcher's, and gaudi_errors.cpp the
// rest.
class GaudiGenerator : public Generator {
 public:
  using Generator::Generator;

 private:
  struct Shape {
    std::string words;
    std::uint64_t read_bytes;
    std::uint64_t written_bytes;
    std::uint64_t alignment = 1;
    bool needs_device = false;
  };
  struct Collective {
    std::uint64_t ports;
    std::uint64_t lag;
    std::uint64_t ranks;  // the last one's number, and 1
    Serves serves;
  };

  std::string connection_options(const Connection& qp) override;
  void write_work(const Connection& qp) override;
  void write_victim() override;

  Shape strided(bool small);
  void add_arithmetic(Shape& shape, bool may_resize);
  std::string signals();
  void write_wild_entries(const std::string& qp);
  // With the cards, ASIDs and ring of `qp`, and `more` at the end of its line.
  Collective declare_collective(const Connection& qp, const std::string& name, const char* more);
  void write_collective_work(const Connection& qp);

  std::map<std::string, Collective> collectives_;
};

}  // namespace hblsim::stress
