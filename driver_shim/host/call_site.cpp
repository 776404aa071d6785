#include "driver_shim/host/call_site.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

namespace hblsim::host {
namespace {

constexpr std::array<std::string_view, 6> kLibraries{"libhblsim_preload", "libibverbs", "libhbl.",
                                                     "libhbl-",           "libc.so",    "libasan"};

// Debug files are looked for on this machine only.
constexpr Dwfl_Callbacks kCallbacks{.find_elf = dwfl_linux_proc_find_elf,
                                    .find_debuginfo = dwfl_build_id_find_debuginfo};

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string demangled(const char* symbol) {
  if (!std::string_view(symbol).starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace

CallSites::CallSites(pid_t pid) : pid_(pid), session_(nullptr, dwfl_end) {}

void CallSites::read_mappings() {
  if (!session_) session_.reset(dwfl_begin(&kCallbacks));
  dwfl_report_begin(session_.get());
  dwfl_linux_proc_report(session_.get(), pid_);
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

std::optional<std::string> CallSites::look_up(std::uint64_t address) const {
  Dwfl_Module* const module = session_ ? dwfl_addrmodule(session_.get(), address) : nullptr;
  if (module == nullptr) return std::nullopt;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  const std::string_view file = file_name(
      dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr));
  if (address >= end) return std::nullopt;
  if (std::ranges::any_of(kLibraries,
                          [&](std::string_view name) { return file.starts_with(name); })) {
    return "";
  }
  int line = 0;
  Dwfl_Line* const row = dwfl_module_getsrc(module, address);
  const char* source =
      row != nullptr ? dwfl_lineinfo(row, nullptr, &line, nullptr, nullptr, nullptr) : nullptr;
  const std::string place = source != nullptr ? fmt::format("{}:{}", file_name(source), line)
                                              : fmt::format("{}+{:#x}", file, address - start);
  const char* function = dwfl_module_addrname(module, address);
  return function != nullptr ? fmt::format("{} ({})", demangled(function), place) : place;
}

std::string CallSites::describe(std::span<const std::uint64_t> return_addresses) {
  for (const std::uint64_t address : return_addresses) {
    const auto [entry, is_new] = known_.try_emplace(address);
    if (is_new && address != 0) {
      // The byte before a return address lies in the call.
      std::optional<std::string> name = look_up(address - 1);
      if (!name) {
        read_mappings();
        name = look_up(address - 1);
      }
      entry->second = name.value_or("");
    }
    if (!entry->second.empty()) return entry->second;
  }
  return {};
}

}  // namespace hblsim::host
