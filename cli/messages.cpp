#include "cli/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <systemc>
#include <typeinfo>

namespace hblsim::cli {
namespace {

constexpr const char* kOutOfMemory =
    "out of memory; use fewer cards or smaller buffers, or raise the limit of `ulimit -v`";
constexpr const char* kBug = "this is a bug in hblsim; please report it with the command";

std::exception_ptr left_an_event;

void on_report(const sc_core::sc_report& report, const sc_core::sc_actions& actions) {
  if (report.get_msg_type() == std::string_view(sc_core::SC_ID_SIMULATION_UNCAUGHT_EXCEPTION_)) {
    left_an_event = std::current_exception();
  }
  if ((actions & sc_core::SC_DISPLAY) != 0) {
    fmt::print(stderr, "hblsim: SystemC: {}\n", report.what());
  }
  sc_core::sc_report_handler::default_handler(report, actions & ~sc_core::SC_DISPLAY);
}

std::string remedy(const std::system_error& error) {
  if (error.code() == std::errc::too_many_files_open) return "; raise the limit of `ulimit -n`";
  return "";
}

}  // namespace

void note(std::string_view text) { fmt::print(stderr, "hblsim: note: {}\n", text); }

void note_no_effect(const Words& given, const Words& options, std::string_view where) {
  for (const std::string& option : options) {
    if (std::ranges::count(given, option) != 0) {
      note(fmt::format("{} has no effect {}", option, where));
    }
  }
}

std::string explain(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::length_error&) {
    return kOutOfMemory;
  } catch (const std::filesystem::filesystem_error& error) {
    const std::string path = error.path1().empty() ? "the current folder" : error.path1().string();
    return fmt::format("cannot use {}{}{}: {}{}", path, error.path2().empty() ? "" : " or ",
                       error.path2().string(), error.code().message(), remedy(error));
  } catch (const std::system_error& error) {
    return error.what() + remedy(error);
  } catch (const std::invalid_argument& refusal) {
    return refusal.what();
  } catch (const std::runtime_error& error) {
    return error.what();
  } catch (const sc_core::sc_report& report) {
    return fmt::format("SystemC: {}: {}", report.get_msg_type(), report.get_msg());
  } catch (const std::logic_error& error) {
    // Those of a derived type come from the standard library.
    if (typeid(error) == typeid(std::logic_error)) return fmt::format("{}; {}", error.what(), kBug);
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
  return fmt::format("an internal check failed; {}", kBug);
}

void take_systemc_reports() { sc_core::sc_report_handler::set_handler(on_report); }

std::exception_ptr unwrapped(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const sc_core::sc_report&) {
    return left_an_event ? left_an_event : failure;
  } catch (...) {
    return failure;
  }
}

}  // namespace hblsim::cli
