#include "provider/common/error.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace hblsim::provider {

void report(const char* verb, const Error& error) {
  const char* level = std::getenv("VERBS_LOG_LEVEL");
  if (level != nullptr && std::strtol(level, nullptr, 0) > 0) {
    std::fprintf(stderr, "libhbl: %s: %s: %s\n", verb, std::strerror(error.code),
                 error.why.empty() ? "refused by the kernel" : error.why.c_str());
  }
  errno = error.code;
}

}  // namespace hblsim::provider
