#include "driver_shim/host/call_site.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace hblsim::host {
namespace {

constexpr std::array<std::string_view, 4> kLibraries{"libhblsim_preload", "libibverbs", "libc.so",
                                                     "libasan"};
constexpr std::array<std::string_view, 2> kProviders{"libhbl.", "libhbl-"};

// Debug files are looked for on this machine only.
constexpr Dwfl_Callbacks kCallbacks{.find_elf = dwfl_linux_proc_find_elf,
                                    .find_debuginfo = dwfl_build_id_find_debuginfo};

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_system_header(const std::filesystem::path& source) {
  return source.lexically_normal().string().starts_with("/usr/include/");
}

// Null if there is none. dwfl_module_getsrc() needs .debug_aranges, which Clang does not write.
Dwarf_Line* row_at(Dwfl_Module* module, std::uint64_t address) {
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) > 0) return dwarf_getsrc_die(unit, address - bias);
  }
  return nullptr;
}

// The last part of the name, with no scope, parameters or template arguments.
std::string demangled(const char* symbol) {
  if (!std::string_view(symbol).starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  if (!name) return symbol;
  std::string bare;
  int depth = 0;
  for (const char c : std::string_view(name.get())) {
    if (c == '(' || c == '<' || c == '[') ++depth;
    if (depth == 0) bare += c;
    if ((c == ')' || c == '>' || c == ']') && depth > 0) --depth;
  }
  bare.erase(0, bare.find_last_of(':') + 1);
  bare = bare.substr(0, bare.find(' '));
  return bare == "operator" ? "operator()" : bare;
}

}  // namespace

CallSites::CallSites(pid_t pid) : pid_(pid), session_(nullptr, dwfl_end) {}

void CallSites::read_mappings() {
  if (!session_) session_.reset(dwfl_begin(&kCallbacks));
  dwfl_report_begin(session_.get());
  dwfl_linux_proc_report(session_.get(), pid_);
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

Dwfl_Module* CallSites::module_at(std::uint64_t address) const {
  Dwfl_Module* const module = session_ ? dwfl_addrmodule(session_.get(), address) : nullptr;
  Dwarf_Addr end = 0;
  dwfl_module_info(module, nullptr, nullptr, &end, nullptr, nullptr, nullptr, nullptr);
  return address < end ? module : nullptr;
}

CallSites::Frame CallSites::look_up(std::uint64_t address) const {
  Dwfl_Module* const module = module_at(address);
  if (module == nullptr) return {};
  Dwarf_Addr start = 0;
  const std::string_view file = file_name(
      dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr));
  const auto is_file = [&](std::string_view name) { return file.starts_with(name); };
  if (std::ranges::any_of(kLibraries, is_file)) return {};
  const bool in_provider = std::ranges::any_of(kProviders, is_file);

  int line = 0;
  Dwarf_Line* const row = row_at(module, address);
  dwarf_lineno(row, &line);
  const char* source = dwarf_linesrc(row, nullptr, nullptr);
  if (in_provider && source == nullptr) return {};
  if (source != nullptr && is_system_header(source)) return {};
  const std::string place = source != nullptr ? fmt::format("{}:{}", file_name(source), line)
                                              : fmt::format("{}+{:#x}", file, address - start);
  const char* function = dwfl_module_addrname(module, address);
  return {function != nullptr ? fmt::format("{} ({})", demangled(function), place) : place,
          in_provider};
}

void CallSites::locate(std::span<const std::uint64_t> return_addresses) {
  for (const std::uint64_t address : return_addresses) {
    const bool is_new = address != 0 && known_.try_emplace(address).second;
    if (is_new && pid_ != 0 && module_at(address - 1) == nullptr) read_mappings();
  }
}

std::string CallSites::describe(std::span<const std::uint64_t> return_addresses) {
  locate(return_addresses);
  std::string text;
  std::array<unsigned, 2> room{2, 2};  // for frames of the program, and of the provider
  for (const std::uint64_t address : return_addresses) {
    if (address == 0 || room[0] == 0) break;
    std::optional<Frame>& frame = known_[address];
    if (!frame) frame = look_up(address - 1);  // the byte before a return address lies in the call
    unsigned& left = room[frame->in_provider ? 1 : 0];
    if (frame->name.empty() || left == 0) continue;
    --left;
    text += (text.empty() ? "" : " from ") + frame->name;
    if (frame->name.starts_with("main ")) break;
  }
  return text;
}

}  // namespace hblsim::host
