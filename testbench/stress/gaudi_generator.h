#pragma once

#include "testbench/stress/generator.h"

namespace hblsim::stress {

// gaudi_work.cpp has the legal work, and gaudi_errors.cpp the rest.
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

  std::string connection_options(const Connection& qp) override;
  void write_work(const Connection& qp) override;
  void write_victim() override;

  Shape strided(bool small);
  void add_arithmetic(Shape& shape, bool may_resize);
  std::string signals();
  void write_wild_entries(const std::string& qp);
};

}  // namespace hblsim::stress
