#include "rtl_model/coverage.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>
#include <utility>

#include "rtl_model/instance.h"
#include "sim/probes/output_file.h"

namespace hblsim::rtl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeader = "# SystemC::Coverage-3";

struct Descriptor {
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  int number;
};

// A description is a list of \1 key \2 value.
std::string_view attribute(std::string_view point, std::string_view key) {
  const std::size_t found = point.find(fmt::format("\1{}\2", key));
  if (found == std::string_view::npos) return {};
  point.remove_prefix(found + key.size() + 2);
  return point.substr(0, point.find('\1'));
}

struct Share {
  void count(bool was_hit) {
    ++points;
    if (was_hit) ++hit;
  }
  std::string text() const {
    return fmt::format("{:.1f}% ({} of {})", points == 0 ? 0 : 100.0 * hit / points, hit, points);
  }

  unsigned hit = 0;
  unsigned points = 0;
};

}  // namespace

void Coverage::add(const fs::path& file) {
  std::ifstream in(file);
  std::string line;
  if (std::getline(in, line) && line != kHeader) {
    throw std::invalid_argument(fmt::format("{} is not a Verilator coverage file", file.string()));
  }
  while (std::getline(in, line)) {
    const std::size_t end = line.rfind("' ");
    if (!line.starts_with("C '") || end == std::string::npos) continue;
    counts_[line.substr(3, end - 3)] += std::strtoull(&line[end + 2], nullptr, 10);
  }
}

void Coverage::add_to(const fs::path& file) const {
  const Descriptor lock{open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (lock.number < 0) {
    throw std::runtime_error(
        fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
  }
  flock(lock.number, LOCK_EX);
  Coverage sum = *this;
  sum.add(file);
  if (counts_.empty()) return;
  std::string text = fmt::format("{}\n", kHeader);
  for (const auto& item : sum.counts_) text += fmt::format("C '{}' {}\n", item.first, item.second);
  // A full disk must not cost the counts of earlier runs.
  if (fallocate(lock.number, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(text.size())) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
  }
  OutputFile out(file);
  out.write(text);
  out.close();
}

void Coverage::watch(Harness& harness) {
  harness.watches.emplace_back([this](PortId, std::string_view, Instance& instance) {
    instances_.push_back(&instance);
    return nullptr;
  });
}

void Coverage::collect() {
  for (Instance* instance : std::exchange(instances_, {})) {
    // Verilator gives its counts only to a file.
    const Descriptor memory{memfd_create("coverage", MFD_CLOEXEC)};
    if (memory.number < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
    const std::string path = fmt::format("/proc/self/fd/{}", memory.number);
    if (instance->write_coverage(path)) add(path);
  }
}

std::string Coverage::summary() const {
  struct Shares {
    Share lines;
    Share toggles;
  };
  std::map<std::string_view, Shares> modules;
  for (const auto& item : counts_) {
    std::string_view path = attribute(item.first, "h");
    if (path.starts_with('.')) path.remove_prefix(1);
    Shares& shares = modules[path.substr(0, path.find('.'))];
    const bool toggle = attribute(item.first, "page").starts_with("v_toggle");
    (toggle ? shares.toggles : shares.lines).count(item.second != 0);
  }
  std::string text;
  for (const auto& item : modules) {
    text += fmt::format("hblsim: RTL coverage of {}: lines {}, toggles {}\n", item.first,
                        item.second.lines.text(), item.second.toggles.text());
  }
  return text;
}

}  // namespace hblsim::rtl
