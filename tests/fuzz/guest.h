#pragma once

#include <map>
#include <memory>
#include <vector>

#include "driver_shim/kernel/syscalls.h"
#include "tests/driver_shim/kernel/raw_client.h"
#include "tests/fuzz/targets.h"

namespace hblsim::fuzz {

using test::u64;

// A process whose whole address space is one array, so that no pointer in a request reaches the
// fuzzer's own memory.
class Guest : public kernel::Process, public test::Os {
 public:
  static constexpr u64 kBase = 0x7000'0000'0000;  // requests are moved here
  static constexpr u64 kSpare = kBase + 0x4000;   // for what they point to in turn
  static constexpr u64 kBuffer = kBase + 0x1'0000;
  static constexpr u64 kBufferBytes = 0x1'0000;

  explicit Guest(kernel::System& system);
  ~Guest() override;

  std::string name() const override { return "guest"; }
  bool read(u64 address, std::span<std::uint8_t> into) override;
  bool write(u64 address, std::span<const std::uint8_t> from) override;
  bool writable(u64 address, u64 bytes) override;
  bool is_private(u64 /*address*/, u64 /*bytes*/) override { return true; }
  std::shared_ptr<kernel::File> file(int fd) override;
  std::optional<kernel::Inode> inode(int fd) override;
  int install(std::shared_ptr<kernel::File> file) override;

  int open(const std::string& path, int& fd) override;
  int ioctl(int fd, std::uint32_t request, u64 argument) override;
  // The address of a register page is its system address.
  int mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) override;
  void munmap(std::uint8_t* address, u64 bytes) override;
  void store(std::uint8_t* address, u64 value, unsigned bytes) override;
  // Does not wait for the driver.
  void close(int fd) override;

  // Closes what is open.
  void end(bool by_signal);
  bool closing() const { return *releases_ != 0; }

  Choices* mangler = nullptr;  // if set, it may change each request on its way
  Tally mangled;
  std::vector<u64> mmap_offsets{0};  // that have worked
  u64 buffer_writes = 0;

 private:
  kernel::System& system_;
  std::vector<std::uint8_t> memory_;
  std::span<std::uint8_t> driver_memory_;
  std::map<int, std::shared_ptr<kernel::File>> files_;
  std::vector<std::shared_ptr<kernel::File>> closed_;
  std::shared_ptr<unsigned> releases_ = std::make_shared<unsigned>();
};

}  // namespace hblsim::fuzz
