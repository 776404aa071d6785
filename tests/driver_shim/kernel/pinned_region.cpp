#include "tests/driver_shim/kernel/pinned_region.h"

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

#include "hbl_perf/lib/verbs.h"

namespace hblsim::test {
namespace {

namespace verbs = hbl::verbs;

class VerbsPinner : public Pinner {
 public:
  VerbsPinner() { verbs::connect(own_qp_, peer_qp_); }

  std::unique_ptr<PinnedRegion> pin(char* address, std::size_t bytes) override {
    return std::make_unique<Region>(*this, address, bytes);
  }

 private:
  struct Region : PinnedRegion {
    Region(VerbsPinner& owner, char* address, std::size_t bytes)
        : pinner(owner), region(owner.own_, address, bytes, verbs::kWritable) {}

    std::string read(std::size_t offset, std::size_t bytes) override {
      pinner.own_qp_.post(
          verbs::rdma(IBV_WR_RDMA_WRITE, pinner.peer_region_.address(), pinner.peer_region_.rkey()),
          region.part(offset, bytes));
      pinner.own_.next_success();
      return {pinner.buffer_.data(), bytes};
    }
    void write(std::size_t offset, const std::string& data) override {
      data.copy(pinner.buffer_.data(), data.size());
      pinner.peer_qp_.post(verbs::rdma(IBV_WR_RDMA_WRITE, region.address() + offset, region.rkey()),
                           pinner.peer_region_.part(0, data.size()));
      pinner.peer_.next_success();
    }

    VerbsPinner& pinner;
    verbs::Region region;
  };

  std::array<char, 16 << 10> buffer_{};
  verbs::Device peer_{0};
  verbs::Device own_{1};
  verbs::Region peer_region_{peer_, buffer_.data(), buffer_.size(), verbs::kWritable};
  verbs::Qp peer_qp_{peer_};
  verbs::Qp own_qp_{own_};
};

// It lasts as long as the process. Data passes through a file.
class FixedBuffer : public PinnedRegion {
 public:
  FixedBuffer(char* address, std::size_t bytes)
      : address_(address), ring_(static_cast<int>(syscall(SYS_io_uring_setup, 1, &params_))) {
    hbl::check_call(ring_, "io_uring_setup");
    const iovec buffer{address, bytes};
    hbl::check_call(static_cast<int>(
                        syscall(SYS_io_uring_register, ring_, IORING_REGISTER_BUFFERS, &buffer, 1)),
                    "io_uring_register");
    indices_ = static_cast<std::uint32_t*>(map(IORING_OFF_SQ_RING));
    entry_ = static_cast<io_uring_sqe*>(map(IORING_OFF_SQES));
  }

  std::string read(std::size_t offset, std::size_t bytes) override {
    run(IORING_OP_WRITE_FIXED, offset, bytes);
    std::string data(bytes, '\0');
    hbl::check_call(static_cast<int>(pread(file_, data.data(), bytes, 0)), "pread");
    return data;
  }
  void write(std::size_t offset, const std::string& data) override {
    hbl::check_call(static_cast<int>(pwrite(file_, data.data(), data.size(), 0)), "pwrite");
    run(IORING_OP_READ_FIXED, offset, data.size());
  }

 private:
  void* map(off_t offset) const {
    return mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring_, offset);
  }
  void run(std::uint8_t opcode, std::size_t offset, std::size_t bytes) {
    *entry_ = {};
    entry_->opcode = opcode;
    entry_->fd = file_;
    entry_->addr = reinterpret_cast<std::uintptr_t>(address_ + offset);
    entry_->len = static_cast<std::uint32_t>(bytes);
    ++indices_[params_.sq_off.tail / 4];
    hbl::check_call(static_cast<int>(syscall(SYS_io_uring_enter, ring_, 1, 1,
                                             IORING_ENTER_GETEVENTS, nullptr, 0)),
                    "io_uring_enter");
    ++indices_[params_.cq_off.head / 4];
  }

  char* address_;
  io_uring_params params_{};
  int ring_;
  int file_ = memfd_create("data", MFD_CLOEXEC);
  std::uint32_t* indices_;
  io_uring_sqe* entry_;
};

struct IoUringPinner : Pinner {
  std::unique_ptr<PinnedRegion> pin(char* address, std::size_t bytes) override {
    return std::make_unique<FixedBuffer>(address, bytes);
  }
};

}  // namespace

std::unique_ptr<Pinner> verbs_pinner() { return std::make_unique<VerbsPinner>(); }
std::unique_ptr<Pinner> io_uring_pinner() { return std::make_unique<IoUringPinner>(); }

}  // namespace hblsim::test
