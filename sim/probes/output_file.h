#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace hblsim {

// A file that is opened before a run, so that a bad path costs no run. Failures, a full disk among
// them, throw std::runtime_error with the path and the cause.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  // Never throws: close() reports the first failure.
  void write(std::string_view bytes);
  void close();

  // For a library that writes by itself. Call check() after it has.
  std::FILE* stream() { return file_; }
  void check();

 private:
  std::filesystem::path path_;
  std::FILE* file_;
  int error_ = 0;
};

// Replaces the file in one step, so that no reader and no crash finds half of it.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace hblsim
