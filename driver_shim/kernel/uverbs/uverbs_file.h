#pragma once

#include "driver_shim/kernel/hbl/nic_device.h"

namespace hblsim::kernel {

// An open of /dev/infiniband/uverbsN: the command descriptor of at most one context.
class UverbsFile : public BasicFile {
 public:
  UverbsFile(NicDevice& device, const std::string& path)
      : BasicFile(device.machine(), path, device.name()), device_(device) {}

 private:
  void serve_ioctl(Call& call, std::uint32_t request, std::uint64_t argument) override;
  Grant serve_mmap(Call& call, std::uint64_t offset, std::uint64_t bytes) override;
  void close(const std::function<void()>& done) override;

  NicDevice& device_;
  Context* context_ = nullptr;
};

}  // namespace hblsim::kernel
