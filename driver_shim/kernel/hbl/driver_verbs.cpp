// The methods that the hbl driver adds.
#include "driver_shim/kernel/hbl/small_objects.h"
#include "driver_shim/kernel/hbl/verbs.h"

namespace hblsim::kernel::verbs {
namespace {

namespace hbl = formats::abi::hbl;
namespace attribute = hbl::attribute;

template <class T, class Given, class Trace>
void create(const Request& request, const Given& given, Trace trace_reply) {
  Context& context = request.context();
  const std::uint32_t handle = context.objects().next_handle();
  auto object = std::make_unique<T>(request.call, context, given);
  request.attributes.write(attribute::kOut, object->reply());
  request.attributes.write_handle(attribute::kNewHandle, handle);
  trace_reply(object->reply());
  context.objects().add(request.call, std::move(object));
}

}  // namespace

void set_port_ex(const Request& request) {
  const auto given = request.attributes.read<hbl::SetPortExRequest>(attribute::kIn);
  const hbl::WqArray& wqs = given.wq_arrays[0];
  request.call.in("port={}, wqs={}, wqes={}, mem_id={}, swq_granularity={}", given.port_num,
                  wqs.max_num_of_wqs, wqs.max_num_of_wqes_in_wq, static_cast<unsigned>(wqs.mem_id),
                  static_cast<unsigned>(wqs.swq_granularity));
  request.call.in("advanced={}, adaptive_timeout={}", given.advanced, given.adaptive_timeout_en);
  for (const unsigned array : {hbl::wq_array::kScaleUp, hbl::wq_array::kScaleOut}) {
    const hbl::WqArray& more = given.wq_arrays[array];
    if (is_empty(more)) continue;
    request.call.in("{0} wqs={1}, {0} wqes={2}", wq_array_name(array), more.max_num_of_wqs,
                    more.max_num_of_wqes_in_wq);
  }
  request.context().set_port_ex(request.call, given);
}

void query_port_ex(const Request& request) {
  const auto port = request.attributes.read<hbl::QueryPortRequest>(attribute::kIn).port_num;
  request.call.in("port={}", port);
  const hbl::QueryPortReply reply = request.context().query_port(port);
  request.attributes.write(attribute::kOut, reply);
  request.call.out("num_allocated_qps={}, max_allocated_qp_num={}", reply.num_allocated_qps,
                   reply.max_allocated_qp_num);
}

void reserve_coll_qps(const Request& request) {
  const auto given = request.attributes.read<hbl::ReserveQpsRequest>(attribute::kIn);
  request.call.in("is_scale_out={}, ports_mask={:#x}", given.is_scale_out, given.ports_mask);
  request.attributes.write(attribute::kOut,
                           hbl::ReserveQpsReply{});  // so that a bad pointer costs no id
  const hbl::ReserveQpsReply reply{request.context().reserve_collective_qps(given)};
  request.attributes.write(attribute::kOut, reply);
  request.call.out("qp_num={}", reply.qp_num);
}

void create_usr_fifo(const Request& request) {
  const auto given = request.attributes.read<hbl::CreateFifoRequest>(attribute::kIn);
  request.call.in("port={}, hint={}, mode={}", given.port_num, given.usr_fifo_num_hint,
                  static_cast<unsigned>(given.mode));
  if (given.mode > hbl::FifoMode::kCongestion) {
    request.call.in("dir_dup_mask={}, base_sob_addr={:#x}, num_sobs={}", given.dir_dup_mask,
                    given.base_sob_addr, given.num_sobs);
  }
  create<UserFifo>(request, given, [&](const hbl::CreateFifoReply& reply) {
    request.call.out("usr_fifo_num={}, ci={:#x}, regs={:#x}+{:#x}", reply.usr_fifo_num,
                     reply.ci_handle, reply.regs_handle, reply.regs_offset);
  });
}

void destroy_usr_fifo(const Request& request) {
  request.destroy<UserFifo>(request.attributes.handle(attribute::kDestroyHandle));
}

void create_encap(const Request& request) {
  const auto given = request.attributes.read<hbl::CreateEncapRequest>(attribute::kIn);
  request.call.in("port={}, encap_type={}, udp_dst_port={}, tnl_hdr_size={}", given.port_num,
                  static_cast<unsigned>(given.encap_type), given.udp_dst_port, given.tnl_hdr_size);
  create<Encapsulation>(request, given, [&](const hbl::CreateEncapReply& reply) {
    request.call.out("encap_num={}", reply.encap_num);
  });
}

void destroy_encap(const Request& request) {
  request.destroy<Encapsulation>(request.attributes.handle(attribute::kDestroyHandle));
}

}  // namespace hblsim::kernel::verbs
