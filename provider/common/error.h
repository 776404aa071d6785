// Failures are exceptions inside the provider, and errno values at its C boundary.
#pragma once

#include <cerrno>
#include <new>
#include <string>
#include <type_traits>

namespace hblsim::provider {

struct Error {
  int code;
  std::string why;  // empty where the kernel refused, since only it knows why
};

// Prints the reason if VERBS_LOG_LEVEL asks for errors, and sets errno.
void report(const char* verb, const Error& error);

template <class T>
T& required(T* argument, const char* name) {
  if (argument == nullptr) throw Error{EINVAL, std::string(name) + " is NULL"};
  return *argument;
}

// Runs a verb. If `body` returns a pointer, failure is null; if nothing, the result is an errno.
template <class Body>
auto guard(const char* verb, Body body) noexcept {
  constexpr bool kReturnsErrno = std::is_void_v<decltype(body())>;
  try {
    if constexpr (kReturnsErrno) {
      body();
      return 0;
    } else {
      return body();
    }
  } catch (const Error& error) {
    report(verb, error);
  } catch (const std::bad_alloc&) {
    report(verb, {ENOMEM});
  }
  if constexpr (kReturnsErrno) {
    return int{errno};
  } else {
    return decltype(body()){};
  }
}

}  // namespace hblsim::provider
