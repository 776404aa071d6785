// PDs, MRs, MWs, address handles, XRC domains and CQs.
#include "driver_shim/kernel/next/qp.h"
#include "driver_shim/kernel/next/verbs.h"

namespace hblsim::kernel::next::verbs {
namespace {

// `users` are the kinds of object that can keep a T alive.
template <class T>
T& unused(const Request& request, std::uint64_t handle, std::string_view users) {
  T& object = request.context().objects().find<T>("handle", handle);
  if (object.users() != 0) {
    refuse(EBUSY, "{} is in use; destroy its {} first", object.name(), users);
  }
  return object;
}

}  // namespace

void alloc_pd(const Request& request) {
  auto pd = std::make_unique<Pd>(request.context().device());
  request.call.out("asid={}", pd->asid());
  request.add(std::move(pd), [&](std::uint32_t handle) { request.reply(handle); });
}

void dealloc_pd(const Request& request) {
  const std::uint64_t handle = request.attributes.handle(UVERBS_ATTR_DESTROY_PD_HANDLE);
  unused<Pd>(request, handle, "QPs, SRQs, MRs, MWs and AHs");
  request.destroy<Pd>(handle);
}

void reg_mr(const Request& request) {
  const auto given = request.command<ib_uverbs_reg_mr>();
  Pd& pd = request.find<Pd>("pd", given.pd_handle);
  request.call.in("address={:#x}, length={}, iova={:#x}, access={:#x}", given.start, given.length,
                  given.hca_va, given.access_flags);
  auto mr =
      std::make_unique<Mr>(request.call, request.device, pd,
                           Mr::Span{{given.start, given.length}, given.hca_va}, given.access_flags);
  const std::uint32_t key = mr->key();
  request.call.out("key={:#x}", key);
  request.add(std::move(mr), [&](std::uint32_t handle) {
    request.reply(std::array{handle, key, key});
  });
}

void rereg_mr(const Request& request) {
  constexpr std::uint32_t kTranslation = 1, kPd = 2, kAccess = 4;  // of ibv_rereg_mr_flags
  const auto given = request.command<ib_uverbs_rereg_mr>();
  request.device.require(abi::capability::kReregistration, "ibv_rereg_mr");
  request.call.in("flags={:#x}, address={:#x}, length={}, access={:#x}", given.flags, given.start,
                  given.length, given.access_flags);
  if (given.flags == 0 || given.flags > (kTranslation | kPd | kAccess)) {
    refuse(given.flags == 0 ? EINVAL : EOPNOTSUPP,
           "flags {:#x} must be some of CHANGE_TRANSLATION, CHANGE_PD and CHANGE_ACCESS",
           given.flags);
  }
  const auto has = [flags = given.flags](std::uint32_t flag) { return (flags & flag) != 0; };
  Mr& mr = request.find<Mr>("handle", given.mr_handle);
  Pd* const pd = has(kPd) ? &request.find<Pd>("pd", given.pd_handle) : nullptr;
  request.reply(ib_uverbs_rereg_mr_resp{mr.key(), mr.key()});
  const Mr::Span span{{given.start, given.length}, given.hca_va};
  mr.change(request.call, pd, has(kTranslation) ? std::optional(span) : std::nullopt,
            has(kAccess) ? std::optional(given.access_flags) : std::nullopt);
}

void dereg_mr(const Request& request) {
  request.destroy<Mr>(request.command<ib_uverbs_dereg_mr>().mr_handle);
}

void alloc_mw(const Request& request) {
  const auto given = request.command<ib_uverbs_alloc_mw>();
  request.device.require(abi::capability::kMemoryWindows, "an MW");
  Pd& pd = request.find<Pd>("pd", given.pd_handle);
  request.call.in("type={}", given.mw_type);
  check_range("type", given.mw_type, 1, 2);
  auto mw = std::make_unique<Mw>(request.device, pd, given.mw_type);
  const std::uint32_t key = mw->first_key();
  request.call.out("key={:#x}", key);
  request.add(std::move(mw), [&](std::uint32_t handle) { request.reply(std::array{handle, key}); });
}

void dealloc_mw(const Request& request) {
  request.destroy<Mw>(request.command<ib_uverbs_dealloc_mw>().mw_handle);
}

void create_ah(const Request& request) {
  const auto given = request.command<ib_uverbs_create_ah>();
  Pd& pd = request.find<Pd>("pd", given.pd_handle);
  ib_uverbs_qp_dest address{.sgid_index = given.attr.grh.sgid_index,
                            .is_global = given.attr.is_global,
                            .port_num = given.attr.port_num};
  std::ranges::copy(given.attr.grh.dgid, address.dgid);
  request.call.in("port={}, dgid={}", address.port_num, to_string(std::to_array(address.dgid)));
  const Destination destination = resolve_address(request.call, request.device, "the AH", address);
  const std::uint64_t header = request.device.has(abi::capability::kTrafficClass)
                                   ? given.attr.grh.hop_limit << 8 | given.attr.grh.traffic_class
                                   : 0;
  request.driver_reply(
      abi::CreateAhReply{header << 48 | destination.mac, destination.ipv4, destination.ip_kinds});
  request.add(std::make_unique<Ah>(request.device, pd),
              [&](std::uint32_t handle) { request.reply(handle); });
}

void destroy_ah(const Request& request) {
  request.destroy<Ah>(request.command<ib_uverbs_destroy_ah>().ah_handle);
}

void open_xrcd(const Request& request) {
  const auto given = request.command<ib_uverbs_open_xrcd>();
  const auto fd = static_cast<int>(given.fd);
  request.call.in("fd={}, oflags={:#x}", fd, given.oflags);
  auto xrcd = std::make_unique<Xrcd>(XrcDomain::open(request.call, request.context().device(), fd,
                                                     static_cast<int>(given.oflags)));
  request.call.out("domain={}", xrcd->number());
  request.add(std::move(xrcd), [&](std::uint32_t handle) { request.reply(handle); });
}

void close_xrcd(const Request& request) {
  const std::uint32_t handle = request.command<ib_uverbs_close_xrcd>().xrcd_handle;
  unused<Xrcd>(request, handle, "QPs and SRQs");
  request.destroy<Xrcd>(handle);
}

void create_cq(const Request& request) {
  const Attributes& attributes = request.attributes;
  const auto completions = attributes.read<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE);
  request.call.in("cqe={}", completions);
  check_range("comp_vector", attributes.read<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR), 0,
              0);
  if (const auto flags = attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_FLAGS);
      (flags & ~std::uint64_t{IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION}) != 0) {
    refuse(EOPNOTSUPP, "creation flags {:#x} may ask only for timestamps; a full CQ waits", flags);
  }
  std::shared_ptr<EventFile> channel;
  if (attributes.has(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)) {
    channel =
        request.event_file("comp_channel", attributes.handle(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL),
                           EventFile::Kind::kCompletion);
  }
  const EventTarget target{request.async_events(UVERBS_ATTR_CREATE_CQ_EVENT_FD),
                           attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE)};
  auto cq = std::make_unique<Cq>(request.context(), completions, target, channel);
  request.driver_reply(cq->describe());
  attributes.write(UVERBS_ATTR_CREATE_CQ_RESP_CQE, cq->capacity());
  request.call.out("cq_num={}, cqe={}", cq->number(), cq->capacity());
  request.add(std::move(cq), [&](std::uint32_t handle) {
    attributes.write_handle(UVERBS_ATTR_CREATE_CQ_HANDLE, handle);
  });
}

void resize_cq(const Request& request) {
  const auto given = request.command<ib_uverbs_resize_cq>();
  request.device.require(abi::capability::kResize, "ibv_resize_cq");
  Cq& cq = request.find<Cq>("handle", given.cq_handle);
  request.call.in("cqe={}", given.cqe);
  const std::uint64_t consumed = request.driver_data<abi::ResizeCqRequest>().consumed;
  request.driver_reply(
      cq.resize(request.context(), given.cqe, static_cast<std::uint32_t>(consumed)));
  request.reply(std::array{cq.capacity(), 0U});
  request.call.out("cqe={}", cq.capacity());
}

void destroy_cq(const Request& request) {
  const std::uint64_t handle = request.attributes.handle(UVERBS_ATTR_DESTROY_CQ_HANDLE);
  const std::uint32_t completion_events =
      unused<Cq>(request, handle, "QPs and SRQs").completion_events_read();
  request.attributes.write(
      UVERBS_ATTR_DESTROY_CQ_RESP,
      ib_uverbs_destroy_cq_resp{completion_events, request.destroy<Cq>(handle)});
}

}  // namespace hblsim::kernel::next::verbs
