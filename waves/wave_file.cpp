#include "waves/wave_file.h"

#include <fmt/core.h>
#include <gtkwave/fstapi.h>

#include <csetjmp>
#include <csignal>
#include <memory>
#include <stdexcept>
#include <utility>

#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::rtl {
namespace {

namespace fs = std::filesystem;

// So many changes stay in memory even when committed. A signal that is declared late can then still
// be given its first value from the start, and is not drawn as unknown.
constexpr std::size_t kKeptChanges = 1 << 16;

std::string ending_of(const fs::path& path) { return lower_case(path.extension().string()); }

// The library maps a file that it has written, unchecked. If the disk was full, that ends in
// SIGBUS.
bool close_writer(void* writer) {
  static sigjmp_buf way_out;
  struct sigaction escape {};
  struct sigaction usual {};
  escape.sa_handler = [](int) { siglongjmp(way_out, 1); };
  sigaction(SIGBUS, &escape, &usual);
  volatile bool closed = false;
  if (sigsetjmp(way_out, 1) == 0) {
    fstWriterClose(writer);
    closed = true;
  }
  sigaction(SIGBUS, &usual, nullptr);
  return closed;
}

}  // namespace

void WaveFile::check_name(const fs::path& path) {
  if (ending_of(path) == ".fst" || ending_of(path) == ".vcd") return;
  throw std::invalid_argument(fmt::format("{} must end in .fst or .vcd", path.string()));
}

WaveFile::WaveFile(const fs::path& path) : path_(path) {
  check_name(path);
  if (std::error_code unknown; fs::is_other(path, unknown)) {
    throw std::invalid_argument(fmt::format("{} is not a regular file", path.string()));
  }
  OutputFile(path).close();
  const bool vcd = ending_of(path) == ".vcd";
  const std::string fst = path.string() + (vcd ? ".part.fst" : "");
  writer_ = fstWriterCreate(fst.c_str(), 1);
  // The temporary files are open now. With no name, they go however the run ends.
  std::remove((fst + ".hier").c_str());
  if (vcd) {
    draft_.reset(std::fopen(fst.c_str(), "re"));
    std::remove(fst.c_str());
  }
  if (writer_ == nullptr || (vcd && !draft_)) {
    throw std::runtime_error(
        fmt::format("cannot write {}, or its temporary files beside it", path.string()));
  }
  fstWriterSetPackType(writer_, FST_WR_PT_LZ4);
  fstWriterSetTimescaleFromString(writer_, "1ps");
  fstWriterSetVersion(writer_, "hblsim");
}

WaveFile::~WaveFile() {
  try {
    close(kNever);
  } catch (const std::exception& error) {
    fmt::print(stderr, "hblsim: {}\n", error.what());
  }
}

void WaveFile::enter_scope(const std::string& name) {
  fstWriterSetScope(writer_, FST_ST_VCD_MODULE, name.c_str(), nullptr);
}

void WaveFile::leave_scope() { fstWriterSetUpscope(writer_); }

WaveFile::Signal WaveFile::declare(const std::string& name, unsigned width, Signal same_as) {
  const std::string full = width == 1 ? name : fmt::format("{} [{}:0]", name, width - 1);
  return fstWriterCreateVar(writer_, FST_VT_VCD_WIRE, FST_VD_IMPLICIT, width, full.c_str(),
                            same_as);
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
    fstWriterEmitTimeChange(writer_, written_.count());
  }
  fstWriterEmitValueChange(writer_, first.signal, first.bits.c_str());
  waiting_.pop();
}

void WaveFile::close(Time end) {
  if (writer_ == nullptr) return;
  // Viewers refuse a file with no signal.
  if (changes_ == 0) change(declare("nothing_happened", 1), Time{0}, "1");
  while (!waiting_.empty() && waiting_.top().at <= end) write_first();
  if (end != kNever && end > written_) fstWriterEmitTimeChange(writer_, end.count());
  const bool closed = close_writer(std::exchange(writer_, nullptr));

  // The writer reports no errors, so a full disk shows only on reading.
  const std::string fst =
      draft_ ? fmt::format("/proc/self/fd/{}", fileno(draft_.get())) : path_.string();
  const std::unique_ptr<void, void (*)(void*)> reader(closed ? fstReaderOpen(fst.c_str()) : nullptr,
                                                      fstReaderClose);
  if (!reader) {
    throw std::runtime_error(fmt::format("cannot finish {}; is the disk full?", path_.string()));
  }
  if (draft_) convert_to_vcd(reader.get());
}

void WaveFile::convert_to_vcd(void* reader) const {
  OutputFile file(path_);
  fstReaderProcessHier(reader, file.stream());
  fstReaderSetFacProcessMaskAll(reader);
  fstReaderIterBlocks(reader, nullptr, nullptr, file.stream());
  file.check();
  file.close();
}

}  // namespace hblsim::rtl
