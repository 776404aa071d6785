#include "hbl_perf/lib/raw/card.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <cstdio>

#include "hbl_perf/lib/raw/memory.h"
#include "hbl_perf/lib/raw/queues.h"

namespace hbl {
namespace {

File open_accel(unsigned index) {
  const std::string path = "/dev/accel/accel" + std::to_string(index);
  return File(check_call(open(path.c_str(), O_RDWR | O_CLOEXEC), path.c_str()));
}

Handle<ibv_context> open_direct(unsigned index, const File& accel) {
  hbldv_ucontext_attr attr{.ports_mask = 0, .core_fd = accel.fd()};
  return open_device(index, &attr);
}

std::string describe_qp_error(const Card& card, ibv_qp* qp) {
  hbldv_query_qp_attr hardware{};
  ibv_qp_attr attr{};
  ibv_qp_init_attr unused{};
  hbldv_query_qp(qp, &hardware);
  ibv_query_qp(qp, &attr, IBV_QP_STATE, &unused);
  std::array<char, 64> text{};
  // The driver returns the syndrome in place of the access flags.
  std::snprintf(text.data(), text.size(), ", QP %u: syndrome 0x%x", hardware.qp_num,
                attr.qp_access_flags);
  return " on " + card.port_name(attr.port_num) + text.data();
}

}  // namespace

Handle<ibv_context> open_device(unsigned index, hbldv_ucontext_attr* attr) {
  const std::string name = "hbl_" + std::to_string(index);
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                  ibv_free_device_list);
  for (ibv_device** device = list.get(); device != nullptr && *device != nullptr; ++device) {
    if (name == ibv_get_device_name(*device)) {
      return own(hbldv_open_device(*device, attr), ibv_close_device, name.c_str());
    }
  }
  throw std::system_error(ENODEV, std::generic_category(), name);
}

Card::Card(unsigned index)
    : accel_(open_accel(index)),
      context_(open_direct(index, accel_)),
      pd_(own(ibv_alloc_pd(context_.get()), ibv_dealloc_pd, "ibv_alloc_pd")) {
  ibv_device_attr attr{};
  check(ibv_query_device(context_.get(), &attr), "ibv_query_device");
  const auto generation = abi::generation_of(attr.vendor_part_id);
  if (!generation) throw std::runtime_error("the card is neither a Gaudi2 nor a Gaudi3");
  generation_ = *generation;
  features_ = {.device_memory = true,
               .remote_cqes = true,
               .internal_ports = true,
               .max_mtu = 8192,
               .second_port_qp_offset = abi::qp_number_offset(generation_, 2)};
  port_count_ = attr.phys_port_cnt;
}

std::unique_ptr<transport::Buffer> Card::make_buffer(Memory kind, std::size_t bytes) const {
  return std::make_unique<Buffer>(*this, kind, bytes);
}

std::unique_ptr<transport::Port> Card::make_port(unsigned number, const PortSize& size) const {
  return std::make_unique<Port>(*this, number, size);
}

void Card::memory_request(abi::accel::MemoryArgs& args, const char* what) const {
  check_call(ioctl(accel_.fd(), abi::accel::drm_request(abi::accel::Ioctl::kMemory), &args), what);
}

void Card::check_events() const {
  pollfd events{context_->async_fd, POLLIN, 0};
  while (poll(&events, 1, 0) > 0) {
    ibv_async_event event{};
    check_call(ibv_get_async_event(context(), &event), "ibv_get_async_event");
    const ibv_event_type type = event.event_type;
    const bool qp_failed = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR;
    const std::string detail = qp_failed ? describe_qp_error(*this, event.element.qp) : "";
    ibv_ack_async_event(&event);
    // A full CQ or a link that drops only delays traffic.
    if (qp_failed || type == IBV_EVENT_DEVICE_FATAL) {
      throw std::runtime_error(ibv_event_type_str(type) + detail);
    }
  }
}

bool Card::page_faulted() const {
  std::uint64_t events = 0;
  abi::accel::InfoArgs args{reinterpret_cast<std::uintptr_t>(&events), sizeof events,
                            abi::accel::InfoOp::kGetEvents};
  check_call(ioctl(accel_.fd(), abi::accel::drm_request(abi::accel::Ioctl::kInfo), &args),
             "reading the card's events");
  return (events & abi::accel::event::kPageFault) != 0;
}

}  // namespace hbl
