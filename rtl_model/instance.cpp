#include "rtl_model/instance.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace hblsim::rtl {
namespace {

std::string declaration(const std::string& name, unsigned width, bool input) {
  return fmt::format("{} {}{}", input ? "input" : "output",
                     width == 1 ? "" : fmt::format("[{}:0] ", width - 1), name);
}

void* create(const hblsim_rtl_plugin& plugin, std::uint32_t seed) {
  const bool random = seed != 0 && plugin.abi_version >= 2 && plugin.create_random != nullptr;
  return random ? plugin.create_random(seed) : plugin.create();
}

}  // namespace

Instance::Instance(const hblsim_rtl_plugin& plugin, std::uint32_t seed)
    : plugin_(plugin), self_(create(plugin, seed)) {
  for (std::uint32_t port = 0; port < plugin.port_count; ++port) {
    if (plugin.ports[port].is_input == 0) continue;
    std::memset(plugin.storage(self_, port), 0, value(port).size());
  }
}

Pin& Instance::pin(const std::string& name, unsigned width, bool input) {
  auto* const bytes = static_cast<std::uint8_t*>(storage(name, width, input));
  const auto known = std::ranges::find(pins_, name, &Pin::name);
  if (known != pins_.end()) return *known;
  return pins_.emplace_back(Pin{name, width, input, {bytes, (width + 7) / 8}});
}

bool has_port(const hblsim_rtl_plugin& plugin, std::string_view name) {
  return std::ranges::any_of(std::span(plugin.ports, plugin.port_count),
                             [name](const hblsim_rtl_port& port) { return port.name == name; });
}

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
