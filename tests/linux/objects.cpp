// Making, querying and destroying objects, through libibverbs.
#include <endian.h>

#include <array>
#include <utility>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

constexpr std::uint32_t kNoHandle = 9999;

// Runs `call` while `field` has another value.
template <class Field, class Value, class Call>
std::string with(Field& field, Value value, Call call) {
  const Field old = std::exchange(field, static_cast<Field>(value));
  std::string answer = call();
  field = old;
  return answer;
}

void check_queries(const Card& card) {
  ibv_context* context = card.context;
  say("device node type", ibv_node_type_str(context->device->node_type));
  say("device transport", context->device->transport_type);
  say("device guid is the queried one",
      ibv_get_device_guid(context->device) == card.limits.node_guid);
  say("device index is known", ibv_get_device_index(context->device) >= 0);

  ibv_port_attr port{};
  say("query_port 0", code(ibv_query_port(context, 0, &port)));
  say("query_port past the last",
      code(ibv_query_port(context, card.limits.phys_port_cnt + 1, &port)));
  say("query_port 1", code(ibv_query_port(context, 1, &port)));
  say("port state", ibv_port_state_str(port.state));
  say("port phys_state", port.phys_state);
  say("port link_layer", port.link_layer);
  say("port flags", port.flags);
  say("port lid", port.lid);
  say("port pkey_tbl_len", port.pkey_tbl_len);

  ibv_gid gid{};
  ibv_gid_entry entry{};
  const unsigned index = card.address.grh.sgid_index;
  say("query_gid of port 0", result(ibv_query_gid(context, 0, 0, &gid)));
  say("query_gid past the table", result(ibv_query_gid(context, 1, port.gid_tbl_len, &gid)));
  say("query_gid_ex", code(ibv_query_gid_ex(context, 1, index, &entry, 0)));
  say("query_gid_ex type", entry.gid_type);
  say("query_gid_ex names an interface", entry.ndev_ifindex != 0);
  say("query_gid_ex with flags", code(ibv_query_gid_ex(context, 1, index, &entry, 1)));
  say("query_gid_ex past the table",
      code(ibv_query_gid_ex(context, 1, port.gid_tbl_len, &entry, 0)));
  std::array<ibv_gid_entry, 128> table{};
  say("query_gid_table", ibv_query_gid_table(context, table.data(), table.size(), 0) > 0);
  say("query_gid_table with room for one", ibv_query_gid_table(context, table.data(), 1, 0));
  say("query_gid_table with no room", ibv_query_gid_table(context, table.data(), 0, 0));

  __be16 pkey = 0;
  say("query_pkey", result(ibv_query_pkey(context, 1, 0, &pkey)));
  say("query_pkey value", be16toh(pkey));
  say("query_pkey past the table", result(ibv_query_pkey(context, 1, 1, &pkey)));
  say("get_pkey_index", ibv_get_pkey_index(context, 1, 0xFFFF));
}

void check_cqs(const Card& card) {
  const auto create = [&](int entries, ibv_comp_channel* channel, int vector) {
    return made(ibv_create_cq(card.context, entries, nullptr, channel, vector), ibv_destroy_cq);
  };
  say("create_cq of 0 entries", create(0, nullptr, 0));
  say("create_cq of -1 entries", create(-1, nullptr, 0));
  say("create_cq past max_cqe", create(card.limits.max_cqe + 1, nullptr, 0));
  say("create_cq past the last vector", create(1, nullptr, card.context->num_comp_vectors));
  say("create_cq on vector -1", create(1, nullptr, -1));
  const auto on_channel = [&] { return create(1, card.channel, 0); };
  say("create_cq on a closed channel", with(card.channel->fd, 999, on_channel));
  say("create_cq on another file", with(card.channel->fd, 1, on_channel));
  say("create_cq on the async file", with(card.channel->fd, card.context->async_fd, on_channel));
  say("destroy_cq with a QP", code(ibv_destroy_cq(card.cq)));
  say("destroy_comp_channel with a CQ", code(ibv_destroy_comp_channel(card.channel)));
}

void check_qps(const Card& card) {
  ibv_qp_init_attr init = card.qp_attributes();
  const auto create = [&] { return made(ibv_create_qp(card.pd, &init), ibv_destroy_qp); };
  const ibv_device_attr& limits = card.limits;
  say("create_qp past max_send_wr", with(init.cap.max_send_wr, limits.max_qp_wr + 1, create));
  say("create_qp past max_recv_wr", with(init.cap.max_recv_wr, limits.max_qp_wr + 1, create));
  say("create_qp past max_send_sge", with(init.cap.max_send_sge, limits.max_sge + 1, create));
  say("create_qp past max_recv_sge", with(init.cap.max_recv_sge, limits.max_sge + 1, create));
  say("create_qp with 1 MiB inline", with(init.cap.max_inline_data, 1 << 20, create));
  say("create_qp with no receive queue", with(init.cap.max_recv_wr, 0, create));
  say("create_qp with no send queue", with(init.cap.max_send_wr, 0, create));
  say("create_qp of type 7", with(init.qp_type, 7, create));
  say("create_qp of type UC", with(init.qp_type, IBV_QPT_UC, create));
  say("create_qp with an unknown PD", with(card.pd->handle, kNoHandle, create));
  say("create_qp with an unknown CQ", with(card.cq->handle, kNoHandle, create));
  say("create_qp with an MR for a CQ", with(card.cq->handle, card.mr->handle, create));
  say("QP numbers leave out 0 and 1", card.requester->qp_num > 1);
}

void check_srqs(const Card& card) {
  ibv_pd* pd = need(ibv_alloc_pd(card.context), "ibv_alloc_pd");
  ibv_srq_init_attr init{.attr = {.max_wr = 15, .max_sge = 1}};
  const auto create = [&] { return made(ibv_create_srq(pd, &init), ibv_destroy_srq); };
  say("create_srq of 0 entries", with(init.attr.max_wr, 0, create));
  say("create_srq past max_srq_wr", with(init.attr.max_wr, card.limits.max_srq_wr + 1, create));
  say("create_srq past max_srq_sge", with(init.attr.max_sge, card.limits.max_srq_sge + 1, create));
  say("create_srq with an unknown PD", with(pd->handle, kNoHandle, create));

  ibv_srq* srq = need(ibv_create_srq(pd, &init), "ibv_create_srq");
  ibv_srq_attr attributes{.srq_limit = 1000};
  const auto modify = [&] { return code(ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT)); };
  const auto query = [&] { return code(ibv_query_srq(srq, &attributes)); };
  say("modify_srq past its size", modify());
  attributes.srq_limit = 0;
  say("modify_srq with an unknown handle", with(srq->handle, kNoHandle, modify));
  say("query_srq with an unknown handle", with(srq->handle, kNoHandle, query));
  say("query_srq", query());
  say("query_srq limit", attributes.srq_limit);
  say("dealloc_pd with an SRQ", code(ibv_dealloc_pd(pd)));

  ibv_qp_init_attr user = card.qp_attributes();
  user.srq = srq;
  ibv_qp* qp = need(ibv_create_qp(pd, &user), "ibv_create_qp");
  say("destroy_srq with a QP", code(ibv_destroy_srq(srq)));
  ibv_destroy_qp(qp);
  say("destroy_srq", code(ibv_destroy_srq(srq)));
  say("dealloc_pd", code(ibv_dealloc_pd(pd)));
}

void check_address_handles(const Card& card) {
  ibv_pd* pd = need(ibv_alloc_pd(card.context), "ibv_alloc_pd");
  ibv_ah_attr address = card.address;
  const auto create = [&] { return made(ibv_create_ah(pd, &address), ibv_destroy_ah); };
  say("create_ah", create());
  say("create_ah with no GRH", with(address.is_global, 0, create));
  say("create_ah on port 0", with(address.port_num, 0, create));
  say("create_ah on port 200", with(address.port_num, 200, create));
  say("create_ah with an unknown PD", with(pd->handle, kNoHandle, create));

  ibv_ah* handle = need(ibv_create_ah(pd, &address), "ibv_create_ah");
  say("dealloc_pd with an AH", code(ibv_dealloc_pd(pd)));
  ibv_destroy_ah(handle);
  ibv_dealloc_pd(pd);
}

void check_handles(const Card& card) {
  say("dealloc_pd with an MR and QPs", code(ibv_dealloc_pd(card.pd)));
  say("reg_mr with an unknown PD", with(card.pd->handle, kNoHandle, [&] {
        return made(ibv_reg_mr(card.pd, card.buffer, 8, 0), ibv_dereg_mr);
      }));
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  ibv_qp_init_attr init{};
  say("modify_qp with an unknown handle", with(card.requester->handle, kNoHandle, [&] {
        return code(ibv_modify_qp(card.requester, &attributes, IBV_QP_STATE));
      }));
  say("query_qp with an unknown handle", with(card.requester->handle, kNoHandle, [&] {
        return code(ibv_query_qp(card.requester, &attributes, IBV_QP_STATE, &init));
      }));

  say("the first handle", card.pd->handle);
  say("the fifth handle", card.responder->handle);
  ibv_pd* first = need(ibv_alloc_pd(card.context), "ibv_alloc_pd");
  ibv_pd* second = need(ibv_alloc_pd(card.context), "ibv_alloc_pd");
  const std::uint32_t freed = first->handle;
  ibv_dealloc_pd(first);
  first = need(ibv_alloc_pd(card.context), "ibv_alloc_pd");
  say("a freed handle is used again", first->handle == freed);
  ibv_dealloc_pd(first);
  ibv_dealloc_pd(second);
}

}  // namespace

void check_objects() {
  const Card card;
  check_queries(card);
  check_cqs(card);
  check_qps(card);
  check_srqs(card);
  check_address_handles(card);
  check_handles(card);
}

}  // namespace hblsim::test
