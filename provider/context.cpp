#include "provider/context.h"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <unistd.h>

#include <string>

#include "provider/cq.h"
#include "provider/error.h"
#include "provider/objects.h"
#include "provider/qp.h"
#include "provider/queries.h"
#include "provider/standard/path.h"

namespace hblsim::provider {

Context::AccelFile::~AccelFile() {
  if (fd_ >= 0) close(fd_);
}

// hbl_N is the NIC of accelN.
int Context::AccelFile::open(const ibv_device& device) {
  const std::string name = device.name;
  const std::string path = "/dev/accel/accel" + name.substr(name.find('_') + 1);
  fd_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (fd_ < 0) throw Error{errno, "cannot open " + path};
  return fd_;
}

Context::Context(VerbsDevice& device, int command_fd, std::span<const Verb> verbs,
                 const hbldv_ucontext_attr* direct)
    : verbs_(library::new_context(&device.device, command_fd, verbs), library::delete_context),
      kernel_{command_fd} {
  library::provider_data(verbs_.get()) = this;
  const hbl::GetContextRequest request =
      direct != nullptr ? hbl::GetContextRequest{direct->ports_mask, direct->core_fd, 1}
                        : hbl::GetContextRequest{0, accel_.open(device.device), 0};
  Command(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT)
      .out(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, verbs_->num_comp_vectors)
      .out(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, device.core_support)
      .in(UVERBS_ATTR_UHW_IN, request)
      .out(UVERBS_ATTR_UHW_OUT, grant_)
      .run(command_fd);
  if (direct != nullptr) return;

  const std::uint32_t part = query_device(kernel_).orig_attr.vendor_part_id;
  if (const auto generation = formats::abi::generation_of(part)) {
    standard_ = std::make_unique<StandardPath>(*this, *generation, request.core_fd);
  }
}

Context::~Context() {
  if (standard_) standard_->close_doorbells();
  // What the program left behind is only unmapped, or it would keep the descriptor open.
  kernel_.closing = true;
  qps.clear();
  cqs.clear();
  fifos.clear();
  encaps.clear();
  pds.clear();
}

}  // namespace hblsim::provider
