// Queue pairs.
#include <bit>

#include "driver_shim/kernel/hbl/qp.h"
#include "driver_shim/kernel/hbl/verbs.h"

namespace hblsim::kernel::verbs {
namespace {

namespace hbl = formats::abi::hbl;

// The driver takes any type that the core does, and treats all as RC.
void check_type(const Request& request, std::uint64_t type, std::uint64_t flags) {
  request.call.in("type={}", type);
  const bool datagram = type == IB_UVERBS_QPT_UD || type == IB_UVERBS_QPT_RAW_PACKET;
  if (!datagram && type != IB_UVERBS_QPT_RC && type != IB_UVERBS_QPT_UC &&
      type != IB_UVERBS_QPT_XRC_INI && type != IB_UVERBS_QPT_DRIVER) {
    refuse(EINVAL, "qp_type {} cannot be created; use 2 (RC)", type);
  }
  if ((flags & ~std::uint64_t{IB_UVERBS_QP_CREATE_SQ_SIG_ALL}) != 0 && !datagram &&
      type != IB_UVERBS_QPT_DRIVER) {
    refuse(EINVAL, "creation flags {:#x}: this qp_type takes only SQ_SIG_ALL", flags);
  }
}

// `reply` is given the handle and the QP's number.
void make_qp(const Request& request, const Qp::Creation& creation,
             const std::function<void(std::uint32_t, std::uint32_t)>& reply) {
  Context& context = request.context();
  request.call.in("max_send_wr={}, max_recv_wr={}", creation.capacities.max_send_wr,
                  creation.capacities.max_recv_wr);
  const std::uint32_t handle = context.objects().next_handle();
  auto qp = std::make_unique<Qp>(context, creation);
  reply(handle, qp->verbs_number());
  request.call.out("qp_num={}", qp->verbs_number());
  context.objects().add(request.call, std::move(qp));
}

void trace(Call& call, const ib_uverbs_modify_qp& given, const hbl::ModifyQpRequest& driver) {
  const auto target = static_cast<QpState>(given.qp_state);
  call.in("attr_mask={:#x}, state={}", given.attr_mask, name_of(target));
  if (target == QpState::kInit) {
    call.in("port={}, wq_type={:#x}, wq_granularity={}", given.port_num,
            static_cast<unsigned>(driver.wq_type), static_cast<unsigned>(driver.wq_granularity));
    if (driver.is_coll != 0) call.in("qp_num_hint={}", driver.qp_num_hint);
  } else if (target == QpState::kRtr) {
    call.in("dest_qp_num={}, path_mtu={}, local_key={:#x}", given.dest_qp_num, given.path_mtu,
            driver.local_key);
    if (given.dest.is_global != 0) {
      call.in("sgid_index={}, dgid={}", given.dest.sgid_index,
              to_string(std::bit_cast<Gid>(given.dest.dgid)));
    }
  } else if (target == QpState::kRts) {
    call.in("timeout={}, priority={}, remote_key={:#x}, dest_wq_size={}", given.timeout,
            driver.priority, driver.remote_key, driver.dest_wq_size);
    call.in("congestion_en={}, congestion_wnd={}", driver.congestion_en, driver.congestion_wnd);
    if ((driver.coll_lag_idx | driver.coll_last_in_lag | driver.coll_lag_size) != 0) {
      call.in("coll_lag_idx={}, coll_last_in_lag={}, coll_lag_size={}", driver.coll_lag_idx,
              driver.coll_last_in_lag, driver.coll_lag_size);
    }
  }
  if (driver.encap_en != 0) call.in("encap_num={}", driver.encap_num);
}

Destination check_address(const Request& request, const Qp& qp, const ib_uverbs_qp_dest& address,
                          bool to_rtr) {
  const unsigned port = check_port("ah_attr.port_num", address.port_num);
  if (to_rtr && qp.state() == QpState::kInit && address.port_num != qp.port_number()) {
    refuse(EINVAL, "{}: ah_attr.port_num {} must be the QP's own port", qp.name(),
           address.port_num);
  }
  const Board& board = request.device.board();
  const Site& site = board.site;
  if (address.is_global == 0) {
    if (!site.external(port)) return {};
    refuse(EINVAL, "{}: an external port needs ah_attr.is_global and the peer's GID", qp.name());
  }
  if (address.sgid_index >= gid_table_length(board, port)) {
    refuse(EINVAL, "{}: sgid_index {} is outside the GID table (0..{})", qp.name(),
           address.sgid_index, gid_table_length(board, port) - 1);
  }
  if (!gid_at(board, port, address.sgid_index)) {
    refuse(ENODATA, "{}: sgid_index {} is an empty slot; 0 to 3 are filled", qp.name(),
           address.sgid_index);
  }
  if (!site.external(port)) return {};
  return resolve(request.device.machine(), std::bit_cast<Gid>(address.dgid));
}

void modify(const Request& request, std::uint32_t known_bits) {
  const auto given = request.command<ib_uverbs_modify_qp>();
  const auto driver = request.driver_data<hbl::ModifyQpRequest>();
  const std::uint32_t mask = given.attr_mask;
  if ((mask & ~known_bits) != 0) {
    refuse(EOPNOTSUPP, "attr_mask {:#x} has bits outside {:#x}", mask, known_bits);
  }
  Qp& qp = request.find<Qp>("handle", given.qp_handle);
  trace(request.call, given, driver);

  constexpr auto kLastState = static_cast<unsigned>(QpState::kError);
  if (((mask & qp_attr::kState) != 0 && given.qp_state > kLastState) ||
      ((mask & qp_attr::kCurrentState) != 0 && given.cur_qp_state > kLastState)) {
    refuse(EINVAL, "qp_state and cur_qp_state must be at most {} (ERR)", kLastState);
  }
  if ((mask & qp_attr::kPort) != 0) check_port("port_num", given.port_num);
  if ((mask & qp_attr::kAlternatePath) != 0) {
    check_port("alt_port_num", given.alt_port_num);
    if (given.alt_dest.port_num != given.alt_port_num) {
      refuse(EINVAL, "alt_ah_attr.port_num {} must equal alt_port_num {}", given.alt_dest.port_num,
             given.alt_port_num);
    }
  }
  Destination destination;
  if ((mask & qp_attr::kAddressVector) != 0) {
    destination = check_address(request, qp, given.dest,
                                static_cast<QpState>(given.qp_state) == QpState::kRtr);
  }

  const hbl::ModifyQpReply reply = qp.modify(request.call, {given, driver, destination});
  request.driver_reply(reply);
  if (reply.qp_num != 0) request.call.out("hardware qp_num={}", reply.qp_num);
  if (reply.swq_mem_size != 0) {
    request.call.out("swq={:#x}, swq_size={}, rwq={:#x}, rwq_size={}", reply.swq_mem_handle,
                     reply.swq_mem_size, reply.rwq_mem_handle, reply.rwq_mem_size);
  }
}

}  // namespace

void create_qp(const Request& request) {
  const Attributes& attributes = request.attributes;
  const auto type = attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_QP_TYPE);
  for (const auto attribute : {UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE,
                               UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE}) {
    if (attributes.has(attribute)) {
      refuse(EINVAL, "the device has no XRC domain, SRQ or indirection table; leave them out");
    }
  }
  check_type(request, type, attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_QP_FLAGS));
  const bool receives = type != IB_UVERBS_QPT_XRC_INI;
  if (!attributes.has(UVERBS_ATTR_CREATE_QP_PD_HANDLE) ||
      !attributes.has(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE) ||
      (receives && !attributes.has(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE))) {
    refuse(EINVAL, "a QP needs a PD, a send CQ and a receive CQ");
  }

  const auto capacities = attributes.read<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP);
  make_qp(
      request,
      {request.object<Pd>("pd", UVERBS_ATTR_CREATE_QP_PD_HANDLE),
       request.object<Cq>("send_cq", UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE),
       receives ? &request.object<Cq>("recv_cq", UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE) : nullptr,
       capacities, request.async_events(UVERBS_ATTR_CREATE_QP_EVENT_FD),
       attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE)},
      [&](std::uint32_t handle, std::uint32_t number) {
        attributes.write(UVERBS_ATTR_CREATE_QP_RESP_CAP, capacities);
        attributes.write(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, number);
        attributes.write_handle(UVERBS_ATTR_CREATE_QP_HANDLE, handle);
      });
}

void write_create_qp(const Request& request) {
  const auto given = request.command<ib_uverbs_create_qp>();
  if (given.is_srq != 0) refuse(EINVAL, "the device has no SRQ, so is_srq must be 0");
  check_type(request, given.qp_type, 0);
  const bool receives = given.qp_type != IB_UVERBS_QPT_XRC_INI;
  const std::array caps{given.max_send_wr, given.max_recv_wr, given.max_send_sge,
                        given.max_recv_sge, given.max_inline_data};
  make_qp(request,
          {request.find<Pd>("pd", given.pd_handle),
           request.find<Cq>("send_cq", given.send_cq_handle),
           receives ? &request.find<Cq>("recv_cq", given.recv_cq_handle) : nullptr,
           {given.max_send_wr, given.max_recv_wr, given.max_send_sge, given.max_recv_sge,
            given.max_inline_data},
           request.context().async_events,
           given.user_handle},
          [&](std::uint32_t handle, std::uint32_t number) {
            request.reply(std::array{handle, number, caps[0], caps[1], caps[2], caps[3], caps[4]});
          });
}

void write_modify_qp(const Request& request) { modify(request, qp_attr::kStandard); }

void write_modify_qp_ex(const Request& request) {
  modify(request, qp_attr::kStandard | qp_attr::kRateLimit);
  request.reply(ib_uverbs_ex_modify_qp_resp{0, sizeof(ib_uverbs_ex_modify_qp_resp)});
}

void write_query_qp(const Request& request) {
  const Qp& qp = request.find<Qp>("handle", request.command<ib_uverbs_query_qp>().qp_handle);
  const ib_uverbs_query_qp_resp reply = qp.query();
  request.reply(reply);
  request.call.out("state={}, syndrome={:#x}", name_of(qp.state()), reply.qp_access_flags);
}

void destroy_qp(const Request& request) {
  const auto events = request.destroy<Qp>(request.attributes.handle(UVERBS_ATTR_DESTROY_QP_HANDLE));
  request.attributes.write(UVERBS_ATTR_DESTROY_QP_RESP, events);
}

void write_destroy_qp(const Request& request) {
  request.reply(request.destroy<Qp>(request.command<ib_uverbs_destroy_qp>().qp_handle));
}

}  // namespace hblsim::kernel::verbs
