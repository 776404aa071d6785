#include "driver_shim/kernel/base/ledger.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "driver_shim/kernel/base/range_allocator.h"

namespace hblsim::kernel {

struct Account {
  struct Region {
    std::shared_ptr<const Mappable> mappable;
    std::uint64_t bytes = 0;
    CallStack stack{};  // of the mmap; once it is gone, of the munmap
  };

  std::string at(const CallStack& stack) const {
    const std::string site = process->describe(stack);
    return site.empty() ? "" : " at " + site;
  }

  std::shared_ptr<Process> process;
  bool ended = false;
  bool killed = false;
  Region granted;
  std::map<std::uint64_t, Region> regions;
  std::map<std::uint64_t, Region> gone;
  std::vector<std::shared_ptr<const Mappable>> recent_unmaps;
};

namespace {

constexpr std::uint64_t kPageBytes = 4096;  // the real host's
constexpr std::size_t kMaxRemembered = 1 << 14;

}  // namespace

std::string Origin::describe() const { return account->process->name() + account->at(stack); }

bool Origin::is_running() const { return !account->ended; }

const std::shared_ptr<Account>& Ledger::account_of(Process& process) {
  std::shared_ptr<Account>& account = accounts_[&process];
  if (!account) account = std::make_shared<Account>(Account{process.shared_from_this()});
  return account;
}

Origin Ledger::origin(Process& process, const CallStack& stack) {
  return {account_of(process), stack};
}

void Ledger::granted(Process& process, std::shared_ptr<const Mappable> mappable,
                     std::uint64_t bytes) {
  account_of(process)->granted = {std::move(mappable), round_up(bytes, kPageBytes),
                                  process.call_stack()};
}

void Ledger::mapped(Process& process, std::uint64_t address) {
  Account& account = *account_of(process);
  if (!account.granted.mappable) return;
  account.gone.erase(address);
  account.regions[address] = std::exchange(account.granted, {});
}

void Ledger::unmapped(Process& process, std::uint64_t address, std::uint64_t bytes,
                      bool was_mapped) {
  Account& account = *account_of(process);

  const auto warn = [&](std::string_view kind, const std::string& mistake) {
    log_.warn(kind, fmt::format("{}: bad munmap{}: {}", process.name(),
                                account.at(process.call_stack()), mistake));
  };
  if (address == reinterpret_cast<std::uintptr_t>(MAP_FAILED)) {
    return warn("munmap of MAP_FAILED", "the address is MAP_FAILED, from an mmap that failed");
  }
  if (const auto again = account.gone.find(address); again != account.gone.end() && !was_mapped) {
    return warn("munmap twice",
                fmt::format("{} was already unmapped{}", again->second.mappable->what,
                            account.at(again->second.stack)));
  }

  const std::uint64_t end = address + round_up(bytes, kPageBytes);
  auto region = account.regions.upper_bound(address);
  if (region != account.regions.begin()) --region;
  while (region != account.regions.end() && region->first < end) {
    const std::uint64_t start = region->first;
    if (start + region->second.bytes <= address) {
      ++region;
      continue;
    }
    Account::Region gone = std::move(region->second);
    region = account.regions.erase(region);
    if (start != address || start + gone.bytes != end) {
      warn("munmap of the wrong range",
           fmt::format("it takes {} bytes from {:#x}, but {} is {} bytes from {:#x}", bytes,
                       address, gone.mappable->what, gone.bytes, start));
    }
    log_.print(Topic::kIoctl, "{}: munmap({}) = 0", process.name(), gone.mappable->what);
    if (account.gone.size() == kMaxRemembered) account.gone.clear();
    if (account.recent_unmaps.size() < kMaxRemembered)
      account.recent_unmaps.push_back(gone.mappable);
    gone.stack = process.call_stack();
    account.gone[start] = std::move(gone);
  }
}

std::vector<std::string> Ledger::take_recent_unmaps(Process& process) {
  std::vector<std::string> names;
  for (const auto& mappable : std::exchange(account_of(process)->recent_unmaps, {})) {
    if (!mappable->withdrawn) names.push_back(mappable->what);
  }
  return names;
}

void Ledger::ended(Process& process, bool by_signal) {
  const auto entry = accounts_.extract(&process);
  if (!entry) return;
  Account& account = *entry.mapped();
  account.ended = true;
  account.killed = by_signal;

  // A mapping whose object still lives is reported with that object.
  std::vector<Leak> leaks;
  for (const auto& [address, region] : account.regions) {
    if (region.mappable->withdrawn) {
      leaks.push_back({region.mappable->what, {entry.mapped(), region.stack}});
    }
  }
  std::reverse(leaks.begin(), leaks.end());  // Linux maps downwards, so this is oldest first
  report_leaks("mappings", "never unmapped", std::move(leaks));
  account.regions.clear();
  account.gone.clear();
}

void Ledger::report_leaks(std::string_view kind, std::string_view fate, std::vector<Leak> leaks) {
  std::erase_if(leaks, [](const Leak& leak) { return leak.origin.account->killed; });
  if (leaks.empty()) return;

  constexpr std::size_t kListed = 3;
  std::string message = fmt::format(
      "{}: leaked {}: {} {}", leaks[0].origin.account->process->name(), kind, leaks.size(), fate);
  for (std::size_t i = 0; i < std::min(leaks.size(), kListed); ++i) {
    const std::string site = i == 0 ? leaks[i].origin.account->at(leaks[i].origin.stack) : "";
    message += fmt::format("; {}{}{}", leaks[i].what, site.empty() ? "" : ", made", site);
  }
  if (leaks.size() > kListed) message += fmt::format("; and {} more", leaks.size() - kListed);
  log_.warn(fmt::format("leaked {}", kind), message);
}

}  // namespace hblsim::kernel
