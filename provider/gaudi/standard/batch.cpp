#include "provider/gaudi/standard/batch.h"

#include "provider/common/error.h"
#include "provider/gaudi/qp.h"

namespace hblsim::provider {

Batch& Batch::of(ibv_qp_ex* qp) { return static_cast<Qp*>(qp)->batch(); }

void Batch::install(ibv_qp_ex& table) {
  table.wr_start = [](ibv_qp_ex* qp) { of(qp).open_.lock(); };
  table.wr_complete = [](ibv_qp_ex* qp) { return of(qp).complete(*qp); };
  table.wr_abort = [](ibv_qp_ex* qp) { of(qp).finish(); };
  table.wr_rdma_write = [](ibv_qp_ex* qp, std::uint32_t key, std::uint64_t address) {
    of(qp).add_write(*qp, key, address);
  };
  table.wr_set_sge = [](ibv_qp_ex* qp, std::uint32_t key, std::uint64_t address,
                        std::uint32_t bytes) {
    const ibv_sge entry{address, bytes, key};
    of(qp).set_entries({&entry, 1});
  };
  table.wr_set_sge_list = [](ibv_qp_ex* qp, std::size_t count, const ibv_sge* entries) {
    of(qp).set_entries({entries, count});
  };
  table.wr_set_inline_data = [](ibv_qp_ex* qp, void* address, std::size_t bytes) {
    const ibv_data_buf buffer{address, bytes};
    of(qp).set_inline({&buffer, 1});
  };
  table.wr_set_inline_data_list = [](ibv_qp_ex* qp, std::size_t count,
                                     const ibv_data_buf* buffers) {
    of(qp).set_inline({buffers, count});
  };
}

template <class Step>
void Batch::record(Step step) {
  if (error_ == 0) error_ = guard("ibv_wr", step);
}

void Batch::add_write(const ibv_qp_ex& qp, std::uint32_t key, std::uint64_t address) {
  record([&] {
    data_.emplace_back();
    ibv_send_wr& request = requests_.emplace_back();
    request.wr_id = qp.wr_id;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = qp.wr_flags & ~unsigned{IBV_SEND_INLINE};
    request.wr.rdma = {address, key};
  });
}

void Batch::set_entries(std::span<const ibv_sge> entries) {
  record([&] {
    if (data_.empty()) throw Error{EINVAL, "data was set before any operation"};
    data_.back().entries.assign(entries.begin(), entries.end());
  });
}

// The buffers are the program's again on return, so their bytes are taken now.
void Batch::set_inline(std::span<const ibv_data_buf> buffers) {
  record([&] {
    if (data_.empty()) throw Error{EINVAL, "data was set before any operation"};
    std::vector<std::uint8_t>& bytes = data_.back().inline_bytes;
    for (const ibv_data_buf& buffer : buffers) {
      const auto* first = static_cast<const std::uint8_t*>(buffer.addr);
      bytes.insert(bytes.end(), first, first + buffer.length);
    }
    data_.back().entries = {
        {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size())}};
    requests_.back().send_flags |= IBV_SEND_INLINE;
  });
}

int Batch::complete(ibv_qp_ex& qp) {
  record([&] {
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      requests_[i].sg_list = data_[i].entries.data();
      requests_[i].num_sge = static_cast<int>(data_[i].entries.size());
    }
    const std::lock_guard lock(Context::of(qp.qp_base.context).mutex);
    static_cast<Qp&>(qp).send_queue().post_all(requests_);
  });
  const int error = error_;
  finish();
  return error;
}

void Batch::finish() {
  requests_.clear();
  data_.clear();
  error_ = 0;
  open_.unlock();
}

}  // namespace hblsim::provider
