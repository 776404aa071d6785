// Protection domains, completion channels and completion queues.
#include "driver_shim/kernel/hbl/cq.h"
#include "driver_shim/kernel/hbl/small_objects.h"
#include "driver_shim/kernel/hbl/verbs.h"

namespace hblsim::kernel::verbs {
namespace {

namespace hbl = formats::abi::hbl;

struct CqCreation {
  std::uint32_t entries;
  std::uint32_t vector;
  std::uint64_t flags;
  std::uint64_t cookie;
  std::shared_ptr<EventFile> events;
};

// `reply` is given the handle and the number of entries.
void make_cq(const Request& request, const CqCreation& given,
             const std::function<void(std::uint32_t, std::uint32_t)>& reply) {
  Context& context = request.context();
  const auto driver = request.driver_data<hbl::CreateCqRequest>();
  request.call.in("cqe={}, comp_vector={}, port={}, cq_type={}, flags={:#x}", given.entries,
                  given.vector, driver.port_num, static_cast<unsigned>(driver.cq_type),
                  driver.flags);
  if (given.vector != 0) {
    refuse(EINVAL, "comp_vector {} must be 0, the device's only one", given.vector);
  }
  if (given.flags != 0) {
    constexpr std::uint64_t kKnown =
        IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
    refuse((given.flags & ~kKnown) != 0 ? EINVAL : EOPNOTSUPP, "creation flags {:#x} must be 0",
           given.flags);
  }

  const std::uint32_t handle = context.objects().next_handle();
  auto cq = std::make_unique<Cq>(request.call, context, driver, given.entries, given.events,
                                 given.cookie);
  const std::vector<hbl::CreateCqReply> records = cq->driver_reply();
  request.attributes.write_bytes(
      UVERBS_ATTR_UHW_OUT,
      {reinterpret_cast<const std::uint8_t*>(records.data()), std::span(records).size_bytes()});
  reply(handle, cq->entries());
  if (records.size() == 1) {
    const hbl::CreateCqReply& one = records[0];
    request.call.out("cq_num={}, cq_size={}, mem={:#x}, pi={:#x}, regs={:#x}+{:#x}", one.cq_num,
                     one.cq_size, one.mem_handle, one.pi_handle, one.regs_handle, one.regs_offset);
  }
  context.objects().add(request.call, std::move(cq));
}

}  // namespace

void write_alloc_pd(const Request& request) {
  Context& context = request.context();
  request.require_no_driver_data();
  const std::uint32_t handle = context.objects().next_handle();
  auto pd = std::make_unique<Pd>(context);
  request.driver_reply(hbl::AllocPdReply{Pd::kNumber});
  request.reply(handle);
  context.objects().add(request.call, std::move(pd));
}

void dealloc_pd(const Request& request) {
  request.destroy<Pd>(request.attributes.handle(UVERBS_ATTR_DESTROY_PD_HANDLE));
}

void write_dealloc_pd(const Request& request) {
  request.destroy<Pd>(request.command<ib_uverbs_dealloc_pd>().pd_handle);
}

void write_create_comp_channel(const Request& request) { request.install_completion_channel(); }

void create_cq(const Request& request) {
  const Attributes& attributes = request.attributes;
  if (attributes.has(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)) {
    request.event_file("comp_channel", attributes.handle(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL),
                       EventFile::Kind::kCompletion);
  }
  make_cq(request,
          {attributes.read<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE),
           attributes.read<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
           attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_FLAGS),
           attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
           request.async_events(UVERBS_ATTR_CREATE_CQ_EVENT_FD)},
          [&](std::uint32_t handle, std::uint32_t entries) {
            attributes.write(UVERBS_ATTR_CREATE_CQ_RESP_CQE, entries);
            attributes.write_handle(UVERBS_ATTR_CREATE_CQ_HANDLE, handle);
          });
}

void write_create_cq(const Request& request) {
  const auto given = request.command<ib_uverbs_create_cq>();
  if (given.comp_channel >= 0) {
    request.event_file("comp_channel", given.comp_channel, EventFile::Kind::kCompletion);
  }
  make_cq(request,
          {given.cqe, given.comp_vector, 0, given.user_handle, request.context().async_events},
          [&](std::uint32_t handle, std::uint32_t entries) {
            request.reply(std::array{handle, entries});
          });
}

void destroy_cq(const Request& request) {
  const auto events = request.destroy<Cq>(request.attributes.handle(UVERBS_ATTR_DESTROY_CQ_HANDLE));
  request.attributes.write(UVERBS_ATTR_DESTROY_CQ_RESP, ib_uverbs_destroy_cq_resp{0, events});
}

void write_destroy_cq(const Request& request) {
  const auto events = request.destroy<Cq>(request.command<ib_uverbs_destroy_cq>().cq_handle);
  request.reply(ib_uverbs_destroy_cq_resp{0, events});
}

}  // namespace hblsim::kernel::verbs
