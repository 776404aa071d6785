// One Gaudi card, opened for direct verbs.
#pragma once

#include <infiniband/hbldv.h>

#include "formats/abi/accel.h"
#include "hbl_perf/lib/file.h"
#include "hbl_perf/lib/transport.h"

namespace hbl {

// Opens the RDMA device hbl_<index>; with a null `attr`, as ibv_open_device does.
Handle<ibv_context> open_device(unsigned index, hbldv_ucontext_attr* attr);

class Card : public transport::Device {
 public:
  explicit Card(unsigned index);

  abi::Generation generation() const { return generation_; }
  ibv_context* context() const override { return context_.get(); }
  ibv_pd* pd() const { return pd_.get(); }

  std::unique_ptr<transport::Buffer> make_buffer(Memory kind, std::size_t bytes) const override;
  std::unique_ptr<transport::Port> make_port(unsigned number, const PortSize& size) const override;

  void memory_request(abi::accel::MemoryArgs& args, const char* what) const;

  // The NIC never writes an error to a CQ.
  void check_events() const override;
  bool page_faulted() const override;

 private:
  File accel_;
  Handle<ibv_context> context_;
  Handle<ibv_pd> pd_;
  abi::Generation generation_;
};

}  // namespace hbl
