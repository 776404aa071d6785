// For tests that are RDMA programs on `next`.
#pragma once

#include <gtest/gtest.h>

#include <array>

#include "hbl_perf/lib/verbs.h"

namespace hblsim::test {

using namespace hbl::verbs;

inline constexpr int kAllRights = kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// A context with some registered memory.
struct Node : Device {
  explicit Node(unsigned card, int rights = kAllRights)
      : Device(card), region(*this, words.data(), sizeof words, rights) {}

  ibv_sge word(std::size_t index) const { return region.part(8 * index, 8); }
  bool has_no_completion() const {
    ibv_wc completion{};
    return ibv_poll_cq(cq.get(), 1, &completion) == 0;
  }

  std::array<std::uint64_t, 512> words{};
  Region region;
};

inline ibv_qp_init_attr_ex xrc_receiver(ibv_xrcd* domain) {
  return {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
}

inline ibv_send_wr fetch_add(std::uint64_t address, std::uint32_t rkey, std::uint64_t add) {
  return {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr = {.atomic = {address, add, 0, rkey}}};
}

// The errno with which `action` fails, or 0.
inline int error_of(const std::function<void()>& action) try {
  action();
  return 0;
} catch (const std::system_error& error) {
  return error.code().value();
}

inline ibv_qp_state state_of(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  hbl::check(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), "ibv_query_qp");
  return attr.qp_state;
}

// Waits for it, and acknowledges it.
inline ibv_event_type next_event(const Device& device) {
  ibv_async_event event{};
  hbl::check_call(ibv_get_async_event(device.context.get(), &event), "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return event.event_type;
}

}  // namespace hblsim::test
