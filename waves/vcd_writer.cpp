// The value change dump of IEEE 1364.
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

#include "sim/probes/output_file.h"
#include "waves/wave_writer.h"

namespace hblsim::rtl {
namespace {

std::string code_of(WaveWriter::Signal signal) {
  constexpr unsigned kPrintable = '~' - '!' + 1;
  std::string code;
  for (; signal != 0; signal /= kPrintable) code += static_cast<char>('!' + --signal % kPrintable);
  return code;
}

// All declarations must come first, so the changes wait in a second file.
class VcdWriter : public WaveWriter {
 public:
  explicit VcdWriter(const std::filesystem::path& path)
      : VcdWriter(path, path.string() + ".part") {}

  void enter_scope(std::string_view name) override {
    file_.write(fmt::format("$scope module {} $end\n", name));
  }
  void leave_scope() override { file_.write("$upscope $end\n"); }
  void declare(std::string_view name, unsigned width, Signal signal) override {
    file_.write(fmt::format("$var wire {} {} {} $end\n", width, code_of(signal), name));
  }

  void advance_to(Time at) override { changes_.write(fmt::format("#{}\n", at.count())); }
  void change(Signal signal, std::string_view bits) override {
    changes_.write(bits.size() == 1 ? fmt::format("{}{}\n", bits, code_of(signal))
                                    : fmt::format("b{} {}\n", bits, code_of(signal)));
  }

  void close() override {
    changes_.close();
    file_.write("$enddefinitions $end\n");
    std::array<char, 1 << 16> buffer{};
    while (const std::size_t bytes = std::fread(buffer.data(), 1, buffer.size(), reader_.get())) {
      file_.write({buffer.data(), bytes});
    }
    file_.close();
  }

 private:
  VcdWriter(const std::filesystem::path& path, const std::filesystem::path& part)
      : file_(path), changes_(part), reader_(std::fopen(part.c_str(), "re"), std::fclose) {
    if (!reader_) throw std::system_error(errno, std::generic_category(), part);
    // With no name, it goes however the run ends.
    std::filesystem::remove(part);
    file_.write("$version hblsim $end\n$timescale 1ps $end\n");
  }

  OutputFile file_;
  OutputFile changes_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> reader_;  // of the changes
};

}  // namespace

std::unique_ptr<WaveWriter> make_vcd_writer(const std::filesystem::path& path) {
  return std::make_unique<VcdWriter>(path);
}

}  // namespace hblsim::rtl
