#include "provider/gaudi/context.h"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "provider/common/error.h"
#include "provider/common/queries.h"
#include "provider/gaudi/cq.h"
#include "provider/gaudi/objects.h"
#include "provider/gaudi/qp.h"
#include "provider/gaudi/standard/path.h"

namespace hblsim::provider {

AccelFile::~AccelFile() {
  if (fd_ >= 0) close(fd_);
}

// hbl_N is the NIC of accelN.
int AccelFile::open(const ibv_device& device) {
  const std::string name = device.name;
  const std::string path = "/dev/accel/accel" + name.substr(name.find('_') + 1);
  fd_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (fd_ < 0) throw Error{errno, "cannot open " + path};
  return fd_;
}

Context::Context(VerbsDevice& device, int command_fd, std::span<const Verb> verbs,
                 const hbldv_ucontext_attr* direct)
    : BasicContext(device, command_fd, verbs) {
  const hbl::GetContextRequest request =
      direct != nullptr ? hbl::GetContextRequest{direct->ports_mask, direct->core_fd, 1}
                        : hbl::GetContextRequest{0, AccelFile::open(device.device), 0};
  get_context(device, request, grant_);
  if (direct != nullptr) return;

  const std::uint32_t part = query_device(kernel()).orig_attr.vendor_part_id;
  if (const auto generation = formats::abi::generation_of(part)) {
    standard_ = std::make_unique<StandardPath>(*this, *generation, request.core_fd);
  }
}

Context::~Context() {
  if (standard_) standard_->close_doorbells();
  begin_closing();
  qps.clear();
  cqs.clear();
  fifos.clear();
  encaps.clear();
  pds.clear();
}

}  // namespace hblsim::provider
