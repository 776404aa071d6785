#include "driver_shim/host/posix.h"

#include <fcntl.h>

#include <array>

namespace hblsim::host {

std::string read_text(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> piece;
  for (ssize_t bytes = 0; file && (bytes = read(file.get(), piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), bytes);
  }
  return text;
}

}  // namespace hblsim::host
