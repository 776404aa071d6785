#include "rtl_model/waves/wave_file.h"

#include <fmt/core.h>
#include <gtkwave/fstapi.h>

#include <memory>
#include <stdexcept>
#include <utility>

#include "sim/config/text.h"
#include "sim/observe/output_file.h"

namespace hblsim::rtl {
namespace {

namespace fs = std::filesystem;

// So many changes stay in memory even when committed. A signal that is declared late can then still
// be given its first value from the start, and is not drawn as unknown.
constexpr std::size_t kKeptChanges = 1 << 16;

}  // namespace

WaveFile::WaveFile(const fs::path& path) : path_(path), fst_path_(path) {
  const std::string ending = lower_case(path.extension().string());
  if (ending != ".fst" && ending != ".vcd") {
    throw std::invalid_argument(fmt::format("{} must end in .fst or .vcd", path.string()));
  }
  if (std::error_code unknown; fs::is_other(path, unknown)) {
    throw std::invalid_argument(fmt::format("{} is not a regular file", path.string()));
  }
  OutputFile(path).close();
  if (ending == ".vcd") fst_path_ += ".part.fst";
  writer_ = fstWriterCreate(fst_path_.c_str(), 1);
  if (writer_ == nullptr) {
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
  fstWriterClose(std::exchange(writer_, nullptr));

  // The writer reports no errors, so a full disk shows only on reading.
  const std::unique_ptr<void, void (*)(void*)> reader(fstReaderOpen(fst_path_.c_str()),
                                                      fstReaderClose);
  if (std::error_code ignored; fst_path_ != path_) fs::remove(fst_path_, ignored);
  if (!reader) {
    throw std::runtime_error(fmt::format("cannot finish {}; is the disk full?", path_.string()));
  }
  if (fst_path_ != path_) convert_to_vcd(reader.get());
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
