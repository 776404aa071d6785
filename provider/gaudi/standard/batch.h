// The ibv_wr_* calls: requests gathered between ibv_wr_start and ibv_wr_complete.
#pragma once

#include <infiniband/verbs.h>

#include <mutex>
#include <span>
#include <vector>

namespace hblsim::provider {

class Batch {
 public:
  static void install(ibv_qp_ex& qp);

 private:
  struct Data {
    std::vector<ibv_sge> entries;
    std::vector<std::uint8_t> inline_bytes;
  };

  static Batch& of(ibv_qp_ex* qp);
  template <class Step>
  void record(Step step);

  void add_write(const ibv_qp_ex& qp, std::uint32_t key, std::uint64_t address);
  void set_entries(std::span<const ibv_sge> entries);
  void set_inline(std::span<const ibv_data_buf> buffers);
  int complete(ibv_qp_ex& qp);
  void finish();

  std::mutex open_;
  std::vector<ibv_send_wr> requests_;
  std::vector<Data> data_;
  int error_ = 0;  // these calls return nothing, so the first failure waits for ibv_wr_complete
};

}  // namespace hblsim::provider
