// A QP as verbs knows it. It has a hardware QP from INIT until it is reset.
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "driver_shim/kernel/hbl/cq.h"
#include "driver_shim/kernel/hbl/small_objects.h"
#include "driver_shim/kernel/uverbs/qp_states.h"

namespace hblsim::kernel {

class Qp : public Object {
 public:
  static constexpr std::string_view kKind = "QP";

  struct Creation {
    Pd& pd;
    Cq& send_cq;
    Cq* receive_cq;
    ib_uverbs_qp_cap capacities;
    std::shared_ptr<EventFile> events;
    std::uint64_t cookie;
  };
  struct Change {
    const ib_uverbs_modify_qp& standard;
    const formats::abi::hbl::ModifyQpRequest& driver;
    Destination destination;  // as the core resolved it
  };

  Qp(Context& context, const Creation& creation);
  ~Qp() override;

  std::string name() const override;
  void before_destroy(Call& call) override { warn_of_double_release(call); }

  std::uint32_t verbs_number() const { return verbs_number_; }
  std::uint32_t port_number() const { return port_number_; }  // 0 before the first INIT
  std::uint32_t destination_qpn() const { return destination_qpn_; }
  const Destination& destination() const { return destination_; }
  bool loops_back() const { return loopback_; }
  QpState state() const { return state_; }
  std::uint32_t events_read() const { return events_.events_read; }

  formats::abi::hbl::ModifyQpReply modify(Call& call, const Change& change);
  ib_uverbs_query_qp_resp query() const;
  // The hardware has reported an error.
  void fail(AsyncEvent event, std::uint32_t syndrome);

 private:
  void to_init(Call& call, const Change& change);
  void to_rtr(Call& call, const Change& change);
  formats::abi::hbl::ModifyQpReply to_rts(Call& call, const Change& change);
  void reset();

  RequesterConfig check_requester(Call& call, const Change& change) const;
  std::optional<unsigned> choose_encap(Call& call, const Change& change) const;
  void warn_of_double_release(Call& call) const;
  Port& port() const { return *context_.find_port(port_number_); }

  Context& context_;
  Cq& send_cq_;
  Cq* receive_cq_;
  std::array<Cleanup, 3> uses_;
  ib_uverbs_qp_cap capacities_;
  EventSource events_;
  std::uint32_t verbs_number_;

  QpState state_ = QpState::kReset;
  std::uint32_t port_number_ = 0;
  HardwareQp* hardware_ = nullptr;
  std::uint32_t destination_qpn_ = 0;
  Destination destination_;
  bool loopback_ = false;
  unsigned path_mtu_ = 0;
  std::uint32_t syndrome_ = 0;
  MmapHandle send_handle_;
  MmapHandle receive_handle_;

  // For warnings about the real driver.
  bool had_handles_ = false;
  Cleanup reset_qps_entry_;
};

}  // namespace hblsim::kernel
