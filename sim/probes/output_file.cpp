#include "sim/probes/output_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

namespace hblsim {
namespace {

[[noreturn]] void fail(const std::filesystem::path& path, int error) {
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

}  // namespace

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "we")) {
  if (file_ == nullptr) fail(path_, errno);
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
}

void OutputFile::write(std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), file_);
  check();
}

void OutputFile::check() {
  if (error_ == 0 && std::ferror(file_) != 0) error_ = errno;
}

void OutputFile::close() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0 && error_ == 0) error_ = errno;
  if (error_ != 0) fail(path_, error_);
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  // Machines that share a folder may share process ids too.
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::filesystem::path draft =
      fmt::format("{}.{}-{}.tmp", path.string(), host.data(), getpid());
  try {
    OutputFile file(draft);
    file.write(bytes);
    file.close();
    if (std::rename(draft.c_str(), path.c_str()) != 0) fail(path, errno);
  } catch (const std::system_error& error) {
    std::remove(draft.c_str());
    fail(path, error.code().value());
  }
}

}  // namespace hblsim
