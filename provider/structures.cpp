#include "provider/structures.h"

#include <bit>
#include <fstream>

#include "provider/common/error.h"

namespace hblsim::provider {
namespace {

hbl::WqArray request_for(const hbldv_wq_array_attr& array) {
  return {array.max_num_of_wqs, array.max_num_of_wqes_in_wq,
          static_cast<hbl::MemoryId>(array.mem_id),
          static_cast<hbl::Granularity>(array.swq_granularity)};
}

#ifdef HBLDV_SHIPPING
std::uint64_t read_mask(const ibv_device& device, const char* name) {
  const std::string path = std::string(device.ibdev_path) + "/" + name;
  std::uint64_t mask = 0;
  if (!(std::ifstream(path) >> std::hex >> mask)) throw Error{EIO, "cannot read " + path};
  return mask;
}

// Verbs numbers the card's ports from 1, and skips those that are disabled.
std::uint64_t in_verbs_numbering(std::uint64_t hardware_ports, std::uint64_t enabled) {
  std::uint64_t ports = 0;
  for (unsigned number = 1; enabled != 0; ++number, enabled &= enabled - 1) {
    ports |= (hardware_ports >> std::countr_zero(enabled) & 1) << number;
  }
  return ports;
}
#endif

}  // namespace

hbl::SetPortExRequest request_for(const hbldv_port_ex_attr& attr) {
  // The shipping header lost this bit's name in release 1.18.
  constexpr std::uint64_t kAdaptiveTimeout = 2;
  hbl::SetPortExRequest request{
      .wq_arrays = {request_for(attr.wq_arr_attr[HBLDV_WQ_ARRAY_TYPE_GENERIC])},
      .bp_offsets_ptr = reinterpret_cast<std::uintptr_t>(attr.qp_wq_bp_offs),
      .bp_offsets_count = HBLDV_USER_BP_OFFS_MAX,
      .port_num = attr.port_num,
      .advanced = (attr.caps & HBLDV_PORT_CAP_ADVANCED) != 0,
      .adaptive_timeout_en = (attr.caps & kAdaptiveTimeout) != 0};
#ifdef HBLDV_SHIPPING
  for (const unsigned type : {hbl::wq_array::kScaleUp, hbl::wq_array::kScaleOut}) {
    request.wq_arrays[type] = request_for(attr.wq_arr_attr[type]);
  }
  request.fna_offsets_ptr = reinterpret_cast<std::uintptr_t>(attr.atomic_fna_fifo_offs);
  request.fna_offsets_count = HBLDV_FNA_CMPL_ADDR_NUM;
  request.fna_mask_size = attr.atomic_fna_mask_size;
#endif
  return request;
}

hbl::ModifyQpRequest request_for(const hbldv_qp_attr& attr) {
  const auto has = [&](std::uint64_t capability) { return (attr.caps & capability) != 0; };
  hbl::ModifyQpRequest request{
      .local_key = attr.local_key,
      .remote_key = attr.remote_key,
      .congestion_wnd = attr.congestion_wnd,
      .dest_wq_size = attr.dest_wq_size,
      .priority = attr.priority,
      .wq_type = static_cast<hbl::WqType>(attr.wq_type),
      .loopback = has(HBLDV_QP_CAP_LOOPBACK),
      .congestion_en = has(HBLDV_QP_CAP_CONG_CTRL),
      .compression_en = has(HBLDV_QP_CAP_COMPRESSION),
      .encap_en = has(HBLDV_QP_CAP_ENCAP),
      .encap_num = attr.encap_num,
      .wq_granularity = static_cast<hbl::Granularity>(attr.wq_granularity)};
#ifdef HBLDV_SHIPPING
  request.qp_num_hint = attr.qp_num_hint;
  request.is_coll = has(HBLDV_QP_CAP_COLL);
  request.sack_en = has(HBLDV_QP_CAP_SACK);
  request.coll_lag_idx = attr.coll_lag_idx;
  request.coll_last_in_lag = attr.coll_last_in_lag;
  request.coll_lag_size = attr.coll_lag_size;
#endif
  return request;
}

hbl::CreateFifoRequest request_for(const hbldv_usr_fifo_attr& attr) {
  hbl::CreateFifoRequest request{.port_num = attr.port_num,
                                 .usr_fifo_num_hint = attr.usr_fifo_num_hint,
                                 .mode = static_cast<hbl::FifoMode>(attr.usr_fifo_type)};
#ifdef HBLDV_SHIPPING
  request.base_sob_addr = attr.base_sob_addr;
  request.num_sobs = attr.num_sobs;
  request.dir_dup_mask = attr.dir_dup_mask;
#endif
  return request;
}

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
#ifdef HBLDV_SHIPPING
  to.max_num_of_scale_out_coll_qps = from.max_num_of_scale_out_coll_qps;
  to.max_num_of_coll_qps = from.max_num_of_coll_qps;
  to.base_scale_out_coll_qp_num = from.base_scale_out_coll_qp_num;
  to.base_coll_qp_num = from.base_coll_qp_num;
  to.coll_qps_offset = from.coll_qps_offset;
#endif
}

hbldv_device_attr describe([[maybe_unused]] const ibv_device& device, std::uint64_t caps,
                           std::uint64_t ports_mask) {
#ifdef HBLDV_SHIPPING
  const std::uint64_t enabled = read_mask(device, "ports_mask");
  return {caps, static_cast<std::uint8_t>(std::popcount(ports_mask)),
          in_verbs_numbering(read_mask(device, "ext_ports_mask"), enabled), enabled};
#else
  return {caps, ports_mask};
#endif
}

std::uint64_t device_caps(const hbl::GetContextReply& grant) {
  std::uint64_t caps = 0;
  if ((grant.cap_mask & hbl::context_cap::kCongestionControl) != 0)
    caps |= HBLDV_DEVICE_ATTR_CAP_CC;
#ifdef HBLDV_SHIPPING
  if ((grant.cap_mask & hbl::context_cap::kCollectiveQps) != 0) caps |= HBLDV_DEVICE_ATTR_CAP_COLL;
#endif
  return caps;
}

}  // namespace hblsim::provider
