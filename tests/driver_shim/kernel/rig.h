// The kernel on two real cards, with the test itself as the only process.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "driver_shim/kernel/kernel.h"
#include "sim/fabric/cluster.h"
#include "tests/driver_shim/kernel/raw_client.h"
#include "tests/support/command.h"

namespace hblsim::test {

struct AsyncEvent {
  u64 element;
  u64 type;

  bool operator==(const AsyncEvent&) const = default;
};

class FakeProcess : public kernel::Process, public Os {
 public:
  explicit FakeProcess(kernel::System& system) : system_(system) {}

  std::string name() const override { return "tester"; }
  bool read(u64 address, std::span<std::uint8_t> into) override;
  bool write(u64 address, std::span<const std::uint8_t> from) override;
  bool writable(u64 address, u64 bytes) override;
  std::shared_ptr<kernel::File> file(int fd) override;
  int install(std::shared_ptr<kernel::File> file) override;
  std::string call_site() override { return describe(call_stack()); }
  kernel::CallStack call_stack() override { return {line}; }
  std::string describe(const kernel::CallStack& stack) override {
    return "line " + std::to_string(stack[0]);
  }

  int open(const std::string& path, int& fd) override;
  int ioctl(int fd, std::uint32_t request, u64 argument) override;
  int mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) override;
  void munmap(std::uint8_t* address, u64 bytes) override;
  void store(std::uint8_t* address, u64 value, unsigned bytes) override;
  // Simulates until the kernel lets it return.
  void close(int fd) override;

  u64 load(const std::uint8_t* address, unsigned bytes);
  std::vector<AsyncEvent> read_events(int fd);
  // Closes what is open, as the kernel does for a process that ends.
  void end(bool by_signal);

  u64 line = 0;             // stands for the call site
  AddressRange confined{};  // if set, the only memory that the kernel may write

 private:
  u64 register_at(const std::uint8_t* address) const;

  kernel::System& system_;
  std::map<int, std::shared_ptr<kernel::File>> files_;
  std::map<const std::uint8_t*, u64> registers_;
  std::set<const std::uint8_t*> mapped_;
};

class Rig {
 public:
  explicit Rig(const ChipFacts& chip = kGaudi2, const kernel::Params& chosen = {});

  // What was logged since the last call.
  std::string take_log() { return std::exchange(lines_, {}); }
  // Of a file of the fake tree.
  std::string text(const std::string& path) const;

 private:
  Scratch scratch_;
  std::string lines_;

 public:
  kernel::Params params;
  CardParams card_params;
  Log log;
  Probes probes;
  Cluster cluster;
  kernel::Kernel kernel;
  std::shared_ptr<FakeProcess> process;
};

}  // namespace hblsim::test
