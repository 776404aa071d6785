#include "runtime.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace hblsim::rtl::runtime {

int print(const char* format, ...) {
  std::array<char, 1024> buffer{};
  va_list arguments;
  va_start(arguments, format);
  const int size = std::vsnprintf(buffer.data(), buffer.size(), format, arguments);
  va_end(arguments);

  constexpr std::string_view kMark = "%Error: ";
  const std::string_view text = buffer.data();
  const std::size_t mark = text.find(kMark);
  if (mark == std::string_view::npos) {
    std::fputs(buffer.data(), stderr);
  } else if (failure.empty()) {
    const std::string_view rest = text.substr(mark + kMark.size());
    failure = rest.substr(0, rest.find('\n'));
  }
  return size;
}

}  // namespace hblsim::rtl::runtime

using hblsim::rtl::runtime::print;

void vl_stop(const char* file, int line, const char* /*scope*/) {
  print("%%Error: %s:%d: $stop\n", file, line);
}

void vl_finish(const char* file, int line, const char* /*scope*/) {
  print("%%Error: %s:%d: $finish\n", file, line);
}
