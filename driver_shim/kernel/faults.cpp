#include "driver_shim/kernel/faults.h"

#include <algorithm>

#include "driver_shim/kernel/cm/manager.h"
#include "driver_shim/kernel/hbl/driver.h"
#include "driver_shim/kernel/next/driver.h"
#include "driver_shim/kernel/uverbs/methods.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::kernel {
namespace {

constexpr std::string_view kVerbPrefix = "verb.";

std::string target_word(std::string_view spec) {
  return lower_case(trim(spec.substr(0, spec.find_first_of(",="))));
}

int parse_errno(std::string_view text) {
  std::vector<std::string> names;
  for (int error = 1; error <= EHWPOISON; ++error) {
    names.emplace_back(errno_name(error));
    if (lower_case(text) == lower_case(errno_name(error)) || text == std::to_string(error)) {
      return error;
    }
  }
  if (lower_case(text) == "enotsup") return EOPNOTSUPP;
  throw std::invalid_argument(
      fmt::format("'{}' is no errno; write a name such as ENOMEM, or its number{}", text,
                  did_you_mean(text, {names.begin(), names.end()})));
}

}  // namespace

std::vector<std::string_view> verb_names() {
  std::vector<std::string_view> names(kMemoryVerbs.begin(), kMemoryVerbs.end());
  names.push_back(kInfoVerb);
  names.push_back(kDebugVerb);
  for (const Method& method : methods()) names.push_back(method.verb);
  for (const std::string_view name : GaudiDriver::command_names()) names.push_back(name);
  for (const std::string_view name : next::NextDriver::command_names()) names.push_back(name);
  for (const std::string_view name : cm::Manager::command_names()) names.push_back(name);
  std::erase(names, kInvokeWrite);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool CallFault::recognises(std::string_view spec) {
  const std::string word = target_word(spec);
  return word == "ioctl" || word == "mmap" || word.starts_with(kVerbPrefix);
}

CallFault CallFault::parse(std::string_view spec) {
  return blame(fmt::format("fault '{}'", spec), [&] {
    CallFault fault{std::string(spec), target_word(spec)};
    const bool verb = fault.target.starts_with(kVerbPrefix);
    if (verb) {
      const std::vector<std::string_view> names = verb_names();
      fault.target = names[choose("verb", fault.target.substr(kVerbPrefix.size()), names)];
    }

    const std::vector<std::string_view> items = split(spec, ',');
    if (items[0].find('=') != std::string_view::npos) {
      throw std::invalid_argument("a system call takes no rate; write ,nth=N or ,errno=NAME");
    }
    std::array<bool, 2> given{};
    for (const std::string_view item : std::span(items).subspan(1)) {
      const std::vector<std::string_view> parts = split(item, '=');
      const std::size_t key = choose("qualifier", parts[0], {"nth", "errno"});
      if (parts.size() != 2) throw std::invalid_argument(fmt::format("write {}=VALUE", parts[0]));
      if (std::exchange(given.at(key), true)) {
        throw std::invalid_argument(fmt::format("{} is given twice", parts[0]));
      }
      if (key == 0) fault.nth = parse_whole(parts[1]);
      if (key == 1) fault.error = parse_errno(parts[1]);
    }
    if (fault.nth == 0) throw std::invalid_argument("nth counts from 1");
    if (!verb && !fault.nth) {
      throw std::invalid_argument(fmt::format("say which: {},nth=5", fault.target));
    }
    return fault;
  });
}

}  // namespace hblsim::kernel
