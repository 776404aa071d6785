#include "provider/gaudi/port.h"

namespace hblsim::provider {
namespace {

void convert(const hbl::QueryPortReply& from, hbldv_query_port_attr& to) {
  to.max_num_of_qps = from.max_num_of_qps;
  to.num_allocated_qps = from.num_allocated_qps;
  to.max_allocated_qp_num = from.max_allocated_qp_num;
  to.max_cq_size = from.max_cq_size;
  to.advanced = from.advanced;
  to.max_num_of_cqs = from.max_num_of_cqs;
  to.max_num_of_usr_fifos = from.max_num_of_usr_fifos;
  to.max_num_of_encaps = from.max_num_of_encaps;
  to.nic_macro_idx = from.nic_macro_idx;
  to.nic_phys_port_idx = from.nic_phys_port_idx;
}

}  // namespace

void query_port(const Context& context, std::uint32_t port, hbldv_query_port_attr& attr) {
  hbl::QueryPortReply reply{};
  Command(hbl::object::kQueryPort, hbl::method::kQueryPort)
      .in(hbl::attribute::kIn, hbl::QueryPortRequest{port})
      .out(hbl::attribute::kOut, reply)
      .run(context.kernel().fd);
  convert(reply, attr);
}

void set_up_port(const Context& context, const hbldv_port_ex_attr& attr) {
  hbl::SetPortExRequest request{
      .bp_offsets_ptr = reinterpret_cast<std::uintptr_t>(attr.qp_wq_bp_offs),
      .bp_offsets_count = HBLDV_USER_BP_OFFS_MAX,
      .port_num = attr.port_num,
      .advanced = (attr.caps & HBLDV_PORT_CAP_ADVANCED) != 0,
      .adaptive_timeout_en = (attr.caps & HBLDV_PORT_CAP_ADAPTIVE_TIMEOUT) != 0};
  for (std::size_t type = 0; type < request.wq_arrays.size(); ++type) {
    const hbldv_wq_array_attr& array = attr.wq_arr_attr[type];
    request.wq_arrays[type] = {array.max_num_of_wqs, array.max_num_of_wqes_in_wq,
                               static_cast<hbl::MemoryId>(array.mem_id),
                               static_cast<hbl::Granularity>(array.swq_granularity)};
  }
  Command(hbl::object::kSetPortEx, hbl::method::kSetPortEx)
      .in(hbl::attribute::kIn, request)
      .run(context.kernel().fd);
}

}  // namespace hblsim::provider
