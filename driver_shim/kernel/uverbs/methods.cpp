#include "driver_shim/kernel/uverbs/methods.h"

#include <rdma/ib_user_ioctl_verbs.h>

#include "formats/abi/hbl.h"

namespace hblsim::kernel {
namespace {

namespace hbl = formats::abi::hbl;
using Kind = AttributeSpec::Kind;

constexpr std::uint16_t kAnyLength = 0xFFFF;

template <class T>
constexpr AttributeSpec in(std::uint16_t id, std::string_view name) {
  return {id, name, Kind::kIn, true, sizeof(T), sizeof(T)};
}
template <class T>
constexpr AttributeSpec struct_in(std::uint16_t id, std::string_view name) {
  return {id, name, Kind::kStructIn, true, sizeof(T), sizeof(T)};
}
template <class T>
constexpr AttributeSpec out(std::uint16_t id, std::string_view name) {
  return {id, name, Kind::kOut, true, sizeof(T), sizeof(T)};
}
template <class T>
constexpr AttributeSpec struct_out(std::uint16_t id, std::string_view name) {
  return {id, name, Kind::kOut, true, sizeof(T), kAnyLength};
}
constexpr AttributeSpec constant(std::uint16_t id, std::string_view name) {
  return in<std::uint64_t>(id, name);
}
constexpr AttributeSpec flags(std::uint16_t id) { return {id, "FLAGS", Kind::kIn, false, 4, 8}; }
constexpr AttributeSpec handle(std::uint16_t id, std::string_view name = "HANDLE") {
  return {id, name, Kind::kHandle, true};
}
constexpr AttributeSpec optional(AttributeSpec spec) {
  spec.required = false;
  return spec;
}

constexpr AttributeSpec kDriverIn{UVERBS_ATTR_UHW_IN, "UHW_IN", Kind::kIn, false, 0, kAnyLength};
constexpr AttributeSpec kDriverOut{UVERBS_ATTR_UHW_OUT, "UHW_OUT", Kind::kOut, false, 0,
                                   kAnyLength};

}  // namespace

const std::vector<Method>& methods() {
  using std::uint32_t, std::uint64_t;
  static const std::vector<Method> table{
      {UVERBS_OBJECT_DEVICE,
       UVERBS_METHOD_INVOKE_WRITE,
       kInvokeWrite,
       {constant(UVERBS_ATTR_WRITE_CMD, "WRITE_CMD"),
        {UVERBS_ATTR_CORE_IN, "CORE_IN", Kind::kIn, false, 4, kAnyLength},
        {UVERBS_ATTR_CORE_OUT, "CORE_OUT", Kind::kOut, false, 0, kAnyLength},
        kDriverIn,
        kDriverOut}},
      {UVERBS_OBJECT_DEVICE,
       UVERBS_METHOD_GET_CONTEXT,
       "get_context",
       {optional(out<uint32_t>(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, "NUM_COMP_VECTORS")),
        optional(out<uint64_t>(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, "CORE_SUPPORT")), kDriverIn,
        kDriverOut}},
      {UVERBS_OBJECT_ASYNC_EVENT,
       UVERBS_METHOD_ASYNC_EVENT_ALLOC,
       "alloc_async_event",
       {handle(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, "FD")}},
      {UVERBS_OBJECT_DEVICE,
       UVERBS_METHOD_QUERY_PORT,
       "query_port",
       {constant(UVERBS_ATTR_QUERY_PORT_PORT_NUM, "PORT_NUM"),
        struct_out<ib_uverbs_query_port_resp_ex>(UVERBS_ATTR_QUERY_PORT_RESP, "RESP")}},
      {UVERBS_OBJECT_DEVICE,
       UVERBS_METHOD_QUERY_GID_ENTRY,
       "query_gid",
       {constant(UVERBS_ATTR_QUERY_GID_ENTRY_PORT, "PORT"),
        constant(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, "GID_INDEX"),
        flags(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS),
        struct_out<ib_uverbs_gid_entry>(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, "RESP_ENTRY")}},
      {UVERBS_OBJECT_DEVICE,
       UVERBS_METHOD_QUERY_GID_TABLE,
       "query_gid_table",
       {constant(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, "ENTRY_SIZE"),
        flags(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS),
        {UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, "RESP_ENTRIES", Kind::kOut, true, 0, kAnyLength},
        out<uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, "RESP_NUM_ENTRIES")}},
      {UVERBS_OBJECT_PD,
       UVERBS_METHOD_PD_DESTROY,
       "dealloc_pd",
       {handle(UVERBS_ATTR_DESTROY_PD_HANDLE)}},
      {UVERBS_OBJECT_CQ,
       UVERBS_METHOD_CQ_CREATE,
       "create_cq",
       {handle(UVERBS_ATTR_CREATE_CQ_HANDLE), in<uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE, "CQE"),
        in<uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, "USER_HANDLE"),
        optional(handle(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, "COMP_CHANNEL")),
        in<uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, "COMP_VECTOR"),
        flags(UVERBS_ATTR_CREATE_CQ_FLAGS),
        out<uint32_t>(UVERBS_ATTR_CREATE_CQ_RESP_CQE, "RESP_CQE"),
        optional(handle(UVERBS_ATTR_CREATE_CQ_EVENT_FD, "EVENT_FD")), kDriverIn, kDriverOut}},
      {UVERBS_OBJECT_CQ,
       UVERBS_METHOD_CQ_DESTROY,
       "destroy_cq",
       {handle(UVERBS_ATTR_DESTROY_CQ_HANDLE),
        out<ib_uverbs_destroy_cq_resp>(UVERBS_ATTR_DESTROY_CQ_RESP, "RESP")}},
      {UVERBS_OBJECT_QP,
       UVERBS_METHOD_QP_CREATE,
       "create_qp",
       {handle(UVERBS_ATTR_CREATE_QP_HANDLE),
        optional(handle(UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, "XRCD_HANDLE")),
        optional(handle(UVERBS_ATTR_CREATE_QP_PD_HANDLE, "PD_HANDLE")),
        optional(handle(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, "SRQ_HANDLE")),
        optional(handle(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, "SEND_CQ_HANDLE")),
        optional(handle(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, "RECV_CQ_HANDLE")),
        optional(handle(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE, "IND_TABLE_HANDLE")),
        in<uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE, "USER_HANDLE"),
        struct_in<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP, "CAP"),
        constant(UVERBS_ATTR_CREATE_QP_TYPE, "TYPE"), flags(UVERBS_ATTR_CREATE_QP_FLAGS),
        optional(in<uint32_t>(UVERBS_ATTR_CREATE_QP_SOURCE_QPN, "SOURCE_QPN")),
        optional(handle(UVERBS_ATTR_CREATE_QP_EVENT_FD, "EVENT_FD")),
        struct_out<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_RESP_CAP, "RESP_CAP"),
        out<uint32_t>(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, "RESP_QP_NUM"), kDriverIn, kDriverOut}},
      {UVERBS_OBJECT_QP,
       UVERBS_METHOD_QP_DESTROY,
       "destroy_qp",
       {handle(UVERBS_ATTR_DESTROY_QP_HANDLE),
        out<ib_uverbs_destroy_qp_resp>(UVERBS_ATTR_DESTROY_QP_RESP, "RESP")}},

      {hbl::object::kSetPortEx,
       hbl::method::kSetPortEx,
       "set_port_ex",
       {struct_in<hbl::SetPortExRequest>(hbl::attribute::kIn, "IN")}},
      {hbl::object::kQueryPort,
       hbl::method::kQueryPort,
       "query_port_ex",
       {struct_in<hbl::QueryPortRequest>(hbl::attribute::kIn, "IN"),
        struct_out<hbl::QueryPortReply>(hbl::attribute::kOut, "OUT")}},
      {hbl::object::kCollectiveQp,
       hbl::method::kReserve,
       "reserve_coll_qps",
       {struct_in<hbl::ReserveQpsRequest>(hbl::attribute::kIn, "IN"),
        struct_out<hbl::ReserveQpsReply>(hbl::attribute::kOut, "OUT")}},
      {hbl::object::kUserFifo,
       hbl::method::kCreate,
       "create_usr_fifo",
       {struct_in<hbl::CreateFifoRequest>(hbl::attribute::kIn, "IN"),
        struct_out<hbl::CreateFifoReply>(hbl::attribute::kOut, "OUT"),
        handle(hbl::attribute::kNewHandle)}},
      {hbl::object::kUserFifo,
       hbl::method::kDestroy,
       "destroy_usr_fifo",
       {handle(hbl::attribute::kDestroyHandle)}},
      {hbl::object::kEncap,
       hbl::method::kCreate,
       "create_encap",
       {struct_in<hbl::CreateEncapRequest>(hbl::attribute::kIn, "IN"),
        struct_out<hbl::CreateEncapReply>(hbl::attribute::kOut, "OUT"),
        handle(hbl::attribute::kNewHandle)}},
      {hbl::object::kEncap,
       hbl::method::kDestroy,
       "destroy_encap",
       {handle(hbl::attribute::kDestroyHandle)}},
  };
  return table;
}

}  // namespace hblsim::kernel
