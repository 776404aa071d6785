#include "rtl_model/vectors/vectors.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <utility>

#include "rtl_model/instance.h"
#include "sim/probes/output_file.h"

namespace hblsim::rtl {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;

unsigned digits(const hblsim_rtl_port& port) { return (port.width + 3) / 4; }

// It is open only while it is written to: a server has more of these than a process may have
// descriptors. Lines come from inside the model, so a failure waits for close().
class VectorFile {
 public:
  explicit VectorFile(fs::path path) : path_(std::move(path)) {}

  void write(const std::string& line) {
    constexpr std::size_t kBufferBytes = 16 << 10;
    buffer_ += line;
    if (buffer_.size() >= kBufferBytes) flush();
  }

  void close() {
    flush();
    if (error_) throw std::system_error(error_, "cannot write " + path_.string());
  }

 private:
  void flush() {
    if (!error_) fs::create_directories(path_.parent_path(), error_);
    if (!error_) {
      std::ofstream file(path_, std::exchange(mode_, std::ios::app));
      file << buffer_;
      file.close();
      if (!file) error_.assign(errno, std::generic_category());
    }
    buffer_.clear();
  }

  fs::path path_;
  std::ios::openmode mode_ = std::ios::trunc;
  std::string buffer_;
  std::error_code error_;
};

class Sampler : public Watcher {
 public:
  explicit Sampler(std::function<void()> sample) : sample_(std::move(sample)) {}
  void settled(Time /*at*/, Phase phase) override {
    if (phase == Phase::kBeforeEdge) sample_();
  }

 private:
  std::function<void()> sample_;
};

}  // namespace

// Each port starts on a hexadecimal digit, with an underscore before it, so a line can be read.
class Vectors::Files {
 public:
  Files(fs::path folder, std::string_view block, const Instance& instance)
      : folder_(std::move(folder)),
        block_(block),
        instance_(instance),
        ports_(instance.ports().begin(), instance.ports().end()) {
    for (std::uint32_t i = 0; i < ports_.size(); ++i) {
      const std::string_view name = ports_[i].name;
      if (name != "clk_i" && name != "rst_ni" && name != "first_index_i")
        (ports_[i].is_input != 0 ? inputs_ : outputs_).push_back({i, valid_of(name)});
    }
  }

  void sample() {
    std::string care;
    for (const Column& column : outputs_) {
      const bool counts = !column.valid || instance_.value(*column.valid)[0] != 0;
      care +=
          (care.empty() ? "" : "_") + std::string(digits(ports_[column.port]), counts ? 'f' : '0');
    }
    stimulus_.write(values(inputs_));
    expected_.write(values(outputs_));
    care_.write(care + '\n');
    ++cycles_;
  }

  void close() {
    for (VectorFile* file : {&stimulus_, &expected_, &care_}) file->close();
    std::string text = fmt::format(
        "// hblsim vectors, version {}: the ports of {}, and their places in a line of each file.\n"
        "`define BLOCK {}\nlocalparam int Cycles = {};\n",
        kVersion, block_, block_, cycles_);
    text += declare(inputs_, "StimulusBits", "stimulus");
    text += declare(outputs_, "ResponseBits", "response");
    if (block_ == "cq_writer") text += "\nwire [31:0] first_index_i = '0;\n";
    replace_file(folder_ / "vectors.svh", text);
  }

 private:
  struct Column {
    std::uint32_t port;
    std::optional<std::uint32_t> valid;  // the port without which an output means nothing
  };

  std::optional<std::uint32_t> valid_of(std::string_view name) const {
    constexpr std::string_view kValid = "valid_o";
    for (std::uint32_t i = 0; i < ports_.size() && !name.ends_with(kValid); ++i) {
      const std::string_view other = ports_[i].name;
      if (other.ends_with(kValid) &&
          name.starts_with(other.substr(0, other.size() - kValid.size())))
        return i;
    }
    return std::nullopt;
  }

  std::string values(const std::vector<Column>& columns) const {
    std::string line;
    for (const Column& column : columns) {
      const std::span<const std::uint8_t> bytes = instance_.value(column.port);
      for (unsigned digit = digits(ports_[column.port]); digit-- > 0;) {
        line += "0123456789abcdef"[bytes[digit / 2] >> digit % 2 * 4 & 0xF];
      }
      line += &column == &columns.back() ? '\n' : '_';
    }
    return line;
  }

  std::string declare(const std::vector<Column>& columns, const char* size,
                      const char* line) const {
    unsigned bits = 0;
    for (const Column& column : columns) bits += 4 * digits(ports_[column.port]);
    std::string text =
        fmt::format("\nlocalparam int {0} = {1};\nlogic [{0}-1:0] {2};\n", size, bits, line);
    for (const Column& column : columns) {
      const hblsim_rtl_port& port = ports_[column.port];
      const unsigned room = 4 * digits(port);
      bits -= room;
      text += fmt::format("logic [{}:0] {};\n", port.width - 1, port.name);
      text += port.is_input != 0
                  ? fmt::format("assign {} = {}[{}+:{}];\n", port.name, line, bits, port.width)
                  : fmt::format("assign {0}[{1}+:{2}] = {2}'({3});\n", line, bits, room, port.name);
    }
    return text;
  }

  fs::path folder_;
  std::string block_;
  const Instance& instance_;
  std::vector<hblsim_rtl_port> ports_;
  std::vector<Column> inputs_;
  std::vector<Column> outputs_;
  VectorFile stimulus_{folder_ / "stimulus.hex"};
  VectorFile expected_{folder_ / "expected.hex"};
  VectorFile care_{folder_ / "care.hex"};
  std::uint64_t cycles_ = 0;
};

Vectors::Vectors(fs::path folder, Harness& harness) : folder_(std::move(folder)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) throw std::system_error(error, "cannot make the folder " + folder_.string());
  // Another simulator could not start from the same random state.
  harness.randomise = false;
  harness.watches.emplace_back([this](PortId where, std::string_view block, Instance& instance) {
    const std::string place =
        where == kAlone ? "alone" : fmt::format("card{}.port{}", where.card, where.port);
    const fs::path own = folder_ / fmt::format("{}.{}", block, place);
    Files* const files = files_.emplace_back(std::make_unique<Files>(own, block, instance)).get();
    return std::make_unique<Sampler>([files] { files->sample(); });
  });
}

Vectors::~Vectors() = default;

void Vectors::close() {
  for (const auto& files : files_) files->close();
}

}  // namespace hblsim::rtl
