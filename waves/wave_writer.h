#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "sim/core/time.h"

namespace hblsim::rtl {

// One file format. Changes come in order of time, but signals may be declared at any moment.
// Making one and closing it throw std::runtime_error if the file cannot be written.
class WaveWriter {
 public:
  using Signal = std::uint32_t;  // they count from 1, in order of declaration

  virtual ~WaveWriter() = default;

  virtual void enter_scope(std::string_view name) = 0;
  virtual void leave_scope() = 0;
  // A signal that is declared again gets another name.
  virtual void declare(std::string_view name, unsigned width, Signal signal) = 0;

  virtual void advance_to(Time at) = 0;
  // `bits` has one of "01xz" for each bit, the highest first.
  virtual void change(Signal signal, std::string_view bits) = 0;
  virtual void close() = 0;
};

// It holds about `block_bytes` of changes in memory.
std::unique_ptr<WaveWriter> make_fst_writer(const std::filesystem::path& path,
                                            std::size_t block_bytes = 32 << 20);
std::unique_ptr<WaveWriter> make_vcd_writer(const std::filesystem::path& path);

}  // namespace hblsim::rtl
