#include "rtl_model/instance.h"

#include <fmt/core.h>

#include <stdexcept>

namespace hblsim::rtl {
namespace {

std::string declaration(const std::string& name, unsigned width, bool input) {
  return fmt::format("{} {}{}", input ? "input" : "output",
                     width == 1 ? "" : fmt::format("[{}:0] ", width - 1), name);
}

}  // namespace

void* Instance::storage(const std::string& name, unsigned width, bool input) {
  for (std::uint32_t number = 0; number < plugin_.port_count; ++number) {
    const hblsim_rtl_port& port = plugin_.ports[number];
    if (port.name != name) continue;
    if (port.width == width && (port.is_input != 0) == input) return plugin_.storage(self_, number);
    throw std::invalid_argument(fmt::format("it has `{}`, where the contract has `{}`",
                                            declaration(name, port.width, port.is_input != 0),
                                            declaration(name, width, input)));
  }
  throw std::invalid_argument(fmt::format("it lacks `{}`", declaration(name, width, input)));
}

std::string Instance::changes() {
  std::string all;
  const auto append = [](void* target, const char* text, std::size_t size) {
    static_cast<std::string*>(target)->append(text, size);
  };
  if (plugin_.trace != nullptr) plugin_.trace(self_, append, &all);
  return all;
}

bool Instance::write_coverage(const std::string& path) {
  if (plugin_.write_coverage == nullptr) return false;
  plugin_.write_coverage(self_, path.c_str());
  return true;
}

}  // namespace hblsim::rtl
