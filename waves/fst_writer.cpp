// GTKWave's FST format: a header, blocks of value changes, the signals' widths, and their names.
// Debian has no library for it, and Verilator's private one differs from release to release.
#include <zlib.h>

#include <bit>
#include <new>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "sim/probes/output_file.h"
#include "waves/wave_writer.h"

namespace hblsim::rtl {
namespace {

enum class Block : char { kHeader = 0, kWidths = 3, kNames = 4, kChanges = 8 };
constexpr char kScopeTag = '\xFE';
constexpr char kUpScopeTag = '\xFF';
constexpr char kWireTag = 16;

std::string big_endian(std::uint64_t number) {
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

// LEB128. With `last_limit` 0x40, the number also reads as a positive signed one.
std::string varint(std::uint64_t number, unsigned last_limit = 0x80) {
  std::string bytes;
  for (; number >= last_limit; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

enum class Wrapper : std::uint8_t { kZlib = MAX_WBITS, kGzip = MAX_WBITS + 16 };

std::string deflated(std::string_view bytes, Wrapper wrapper) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, static_cast<int>(wrapper), 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

// Readers take bytes whose size has not changed for uncompressed.
std::string packed_if_smaller(const std::string& bytes) {
  if (bytes.size() < 64) return bytes;
  const std::string packed = deflated(bytes, Wrapper::kZlib);
  return packed.size() < bytes.size() ? packed : bytes;
}

// `steps` counts the times since the signal's last change.
std::string encode_change(std::uint64_t steps, std::string_view bits) {
  const bool binary = bits.find_first_not_of("01") == std::string_view::npos;
  if (bits.size() == 1) {
    return binary ? varint(steps << 2 | (bits == "1" ? 2 : 0))
                  : varint(steps << 4 | (bits == "z" ? 3 : 1));
  }
  if (!binary) return varint(steps << 1 | 1).append(bits);
  std::string packed((bits.size() + 7) / 8, '\0');
  for (std::size_t i = 0; i < bits.size(); ++i) {
    packed[i / 8] = static_cast<char>(packed[i / 8] | (bits[i] & 1) << (7 - i % 8));
  }
  return varint(steps << 1) + packed;
}

class FstWriter : public WaveWriter {
 public:
  FstWriter(const std::filesystem::path& path, std::size_t block_bytes)
      : file_(path), block_bytes_(block_bytes) {
    write_header();
  }

  void enter_scope(std::string_view name) override {
    names_.append({kScopeTag, 0}).append(name).append(2, '\0');
    ++scope_count_;
  }
  void leave_scope() override { names_ += kUpScopeTag; }

  void declare(std::string_view name, unsigned width, Signal signal) override {
    const bool is_new = signal > signals_.size();
    names_.append({kWireTag, 0}).append(name).append(1, '\0');
    names_.append(varint(width)).append(varint(is_new ? 0 : signal));
    ++name_count_;
    if (!is_new) return;
    signals_.push_back({.value = std::string(width, 'x')});
    first_values_ += signals_.back().value;
  }

  void advance_to(Time at) override {
    if (held_bytes_ >= block_bytes_) write_changes();
    times_.push_back(at.count());
  }

  void change(Signal signal, std::string_view bits) override {
    Trace& trace = signals_.at(signal - 1);
    const std::size_t step = times_.size() - 1;
    const std::string bytes = encode_change(step - std::exchange(trace.last_step, step), bits);
    trace.changes += bytes;
    trace.value = bits;
    held_bytes_ += bytes.size();
  }

  void close() override {
    if (!times_.empty()) write_changes();
    std::string widths;
    for (const Trace& trace : signals_) widths += varint(trace.value.size());
    write(Block::kWidths,
          big_endian(widths.size()) + big_endian(signals_.size()) + packed_if_smaller(widths));
    write(Block::kNames, big_endian(names_.size()) + deflated(names_, Wrapper::kGzip));
    std::fseek(file_.stream(), 0, SEEK_SET);
    file_.check();
    write_header();
    file_.close();
  }

 private:
  struct Trace {
    std::string value;
    std::string changes;  // in this block
    std::size_t last_step = 0;
  };

  void write(Block kind, const std::string& body) {
    file_.write(static_cast<char>(kind) + big_endian(body.size() + 8));
    file_.write(body);
  }

  void write_header() {
    constexpr std::size_t kBodyBytes = 321;
    constexpr char kPicoseconds = -12;
    std::string body = big_endian(start_) + big_endian(end_);
    // Readers tell the byte order of real numbers by e.
    body += big_endian(std::bit_cast<std::uint64_t>(std::numbers::e));
    for (const std::uint64_t count :
         {block_bytes_, scope_count_, name_count_, signals_.size(), block_count_}) {
      body += big_endian(count);
    }
    body.append(1, kPicoseconds).append("hblsim").resize(kBodyBytes);
    write(Block::kHeader, body);
  }

  void write_changes() {
    if (block_count_++ == 0) start_ = times_.front();
    end_ = times_.back();
    const std::string values = packed_if_smaller(first_values_);
    std::string body = big_endian(times_.front()) + big_endian(end_) + big_endian(held_bytes_);
    body += varint(first_values_.size()) + varint(values.size()) + varint(signals_.size());
    body += values + varint(signals_.size());
    append_changes(body);
    append_times(body);
    write(Block::kChanges, body);

    first_values_.clear();
    for (Trace& trace : signals_) {
      first_values_ += trace.value;
      trace = {.value = std::move(trace.value)};
    }
    times_.clear();
    held_bytes_ = 0;
  }

  // Each signal's changes, then an index of where they start.
  void append_changes(std::string& body) const {
    std::size_t last_start = body.size();
    body += 'Z';  // zlib
    std::string index;
    for (const Trace& trace : signals_) {
      if (trace.changes.empty()) {
        index += varint(1 << 1);  // skips one signal
        continue;
      }
      index += varint((body.size() - last_start) << 1 | 1, 0x40);
      last_start = body.size();
      const std::string packed = packed_if_smaller(trace.changes);
      body.append(varint(packed == trace.changes ? 0 : trace.changes.size())).append(packed);
    }
    body += index + big_endian(index.size());
  }

  void append_times(std::string& body) const {
    std::string steps;
    std::uint64_t last = 0;
    for (const std::uint64_t time : times_) steps += varint(time - std::exchange(last, time));
    const std::string packed = packed_if_smaller(steps);
    body += packed + big_endian(steps.size()) + big_endian(packed.size());
    body += big_endian(times_.size());
  }

  OutputFile file_;
  std::size_t block_bytes_;
  std::string names_;
  std::vector<Trace> signals_;
  std::uint64_t scope_count_ = 0;
  std::uint64_t name_count_ = 0;
  std::uint64_t block_count_ = 0;
  std::uint64_t start_ = 0;
  std::uint64_t end_ = 0;

  // The block that is being filled.
  std::string first_values_;
  std::vector<std::uint64_t> times_;
  std::size_t held_bytes_ = 0;
};

}  // namespace

std::unique_ptr<WaveWriter> make_fst_writer(const std::filesystem::path& path,
                                            std::size_t block_bytes) {
  return std::make_unique<FstWriter>(path, block_bytes);
}

}  // namespace hblsim::rtl
