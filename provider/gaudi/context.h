// An open device, and the owner of everything made on it.
#pragma once

#include <infiniband/hbldv.h>

#include <memory>

#include "provider/common/basic_context.h"

namespace hblsim::provider {

class Cq;
class Encap;
class Fifo;
class Pd;
class Qp;
class StandardPath;

class AccelFile {
 public:
  AccelFile() = default;
  AccelFile(const AccelFile&) = delete;
  AccelFile& operator=(const AccelFile&) = delete;
  ~AccelFile();
  int open(const ibv_device& device);

 private:
  int fd_ = -1;
};

// The accel file comes first, so that it closes after the command descriptor.
class Context : private AccelFile, public BasicContext<Context> {
 public:
  // Without `direct`, the driver sets up every port and the standard data path is on.
  Context(VerbsDevice& device, int command_fd, std::span<const Verb> verbs,
          const hbldv_ucontext_attr* direct);
  ~Context();

  const hbl::GetContextReply& grant() const { return grant_; }

  // Null where only direct verbs work.
  StandardPath* standard() const { return standard_.get(); }

  Owned<Pd> pds;
  Owned<Cq> cqs;
  Owned<Qp> qps;
  Owned<Fifo> fifos;
  Owned<Encap> encaps;

 private:
  hbl::GetContextReply grant_{};
  std::unique_ptr<StandardPath> standard_;
};

}  // namespace hblsim::provider
