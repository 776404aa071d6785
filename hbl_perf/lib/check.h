// Turns the two failure conventions of verbs into exceptions.
#pragma once

#include <cerrno>
#include <memory>
#include <string>
#include <system_error>

namespace hbl {

inline void check(int error, const std::string& what) {
  if (error != 0) throw std::system_error(error, std::generic_category(), what);
}

// Builds no string unless it throws.
inline void check(int error, const char* what) {
  if (error != 0) throw std::system_error(error, std::generic_category(), what);
}

template <class T>
using Handle = std::unique_ptr<T, int (*)(T*)>;

template <class T>
Handle<T> own(T* object, int (*destroy)(T*), const char* what) {
  if (object == nullptr) throw std::system_error(errno, std::generic_category(), what);
  return {object, destroy};
}

// For calls that give -1 and set errno.
template <class Result>
Result check_call(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

}  // namespace hbl
