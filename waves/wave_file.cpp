#include "waves/wave_file.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "sim/config/text.h"

namespace hblsim::rtl {
namespace {

namespace fs = std::filesystem;

// So many changes stay in memory even when committed. A signal that is declared late can then still
// be given its first value from the start, and is not drawn as unknown.
constexpr std::size_t kKeptChanges = 1 << 16;

std::string ending_of(const fs::path& path) { return lower_case(path.extension().string()); }

}  // namespace

void WaveFile::check_name(const fs::path& path) {
  if (ending_of(path) == ".fst" || ending_of(path) == ".vcd") return;
  throw std::invalid_argument(fmt::format("{} must end in .fst or .vcd", path.string()));
}

WaveFile::WaveFile(const fs::path& path) {
  check_name(path);
  if (std::error_code unknown; fs::is_other(path, unknown)) {
    throw std::invalid_argument(fmt::format("{} is not a regular file", path.string()));
  }
  writer_ = ending_of(path) == ".vcd" ? make_vcd_writer(path) : make_fst_writer(path);
}

WaveFile::~WaveFile() {
  try {
    close(kNever);
  } catch (const std::exception& error) {
    fmt::print(stderr, "hblsim: {}\n", error.what());
  }
}

void WaveFile::enter_scope(const std::string& name) { writer_->enter_scope(name); }

void WaveFile::leave_scope() { writer_->leave_scope(); }

WaveFile::Signal WaveFile::declare(const std::string& name, unsigned width, Signal same_as) {
  const std::string full = width == 1 ? name : fmt::format("{} [{}:0]", name, width - 1);
  const Signal signal = same_as != 0 ? same_as : ++last_signal_;
  writer_->declare(full, width, signal);
  return signal;
}

void WaveFile::change(Signal signal, Time at, std::string bits) {
  waiting_.push({at, changes_++, signal, std::move(bits)});
}

void WaveFile::commit(Time until) {
  while (waiting_.size() > kKeptChanges && waiting_.top().at <= until) write_first();
}

void WaveFile::write_first() {
  const Change& first = waiting_.top();
  if (first.at > written_) {
    written_ = first.at;
    writer_->advance_to(written_);
  }
  writer_->change(first.signal, first.bits);
  waiting_.pop();
}

void WaveFile::close(Time end) {
  if (writer_ == nullptr) return;
  // Viewers refuse a file with no signal.
  if (changes_ == 0) change(declare("nothing_happened", 1), Time{0}, "1");
  while (!waiting_.empty() && waiting_.top().at <= end) write_first();
  if (end != kNever && end > written_) writer_->advance_to(end);
  std::exchange(writer_, nullptr)->close();
}

}  // namespace hblsim::rtl
