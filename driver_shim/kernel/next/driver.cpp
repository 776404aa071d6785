#include "driver_shim/kernel/next/driver.h"

#include <bit>

#include "driver_shim/kernel/next/qp.h"

namespace hblsim::kernel::next {

void check_range(std::string_view field, std::uint64_t value, std::uint64_t least,
                 std::uint64_t most) {
  if (value < least || value > most) {
    refuse(EINVAL, "{} is {}, but must be {} to {}", field, value, least, most);
  }
}

void NextDriver::boot() {
  capabilities_ = registers().read(regs::kCapabilities).bits;
  // The keys take the part of HBM where Gaudi keeps work queues.
  registers().write(regs::kKeyTable, {board().wq_pool().base, kKeyEntries + kMaxWindows});

  static_assert(regs::kQpContextBytes <= formats::requester::kBytes + formats::responder::kBytes);
  event_rings().start(board());
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
    board().link.port(port).write(formats::regs::kPortSetup,
                                  {.open = board().is_open(port),
                                   .external = 1,
                                   .mac = port_mac(board().site.card, port),
                                   .ipv4 = port_ipv4(board().site.card, port),
                                   .requester_contexts = board().requester_contexts(port),
                                   .qp_count = formats::regs::kQps});
  }
}

void NextDriver::require(std::uint64_t capabilities, std::string_view what) const {
  const auto first = static_cast<std::size_t>(std::countr_zero(capabilities & ~capabilities_));
  if (first >= abi::capability::kNames.size()) return;
  refuse(EOPNOTSUPP, "{0} needs the {1} capability, which is off; --set next.{1}=true gives it",
         what, abi::capability::kNames[first]);
}

Cleanup NextDriver::charge_pinned(std::uint64_t bytes) {
  if (bytes > machine().params.pin_limit_bytes - pinned_bytes_) {
    refuse(ENOMEM, "the card has {} bytes pinned, and {} more would pass driver.pin_limit_bytes",
           pinned_bytes_, bytes);
  }
  pinned_bytes_ += bytes;
  return Cleanup([this, bytes] { pinned_bytes_ -= bytes; });
}

void NextDriver::handle_events(unsigned port) {
  while (const std::uint64_t qpn = registers().read(regs::kEstablished).qpn) {
    dispatch(port, formats::eqe::Type::kQpError, static_cast<std::uint32_t>(qpn),
             static_cast<std::uint32_t>(AsyncEvent::kCommunicationEstablished));
  }
  for (const EventRings::Event& event : event_rings().take(port)) {
    dispatch(port, event.type, event.subject, event.data);
  }
}

// An event may outlive its object, and is then dropped.
void NextDriver::dispatch(unsigned port, formats::eqe::Type type, std::uint32_t subject,
                          std::uint32_t data) {
  using Type = formats::eqe::Type;
  const auto post = [&](auto* object, AsyncEvent event) {
    if (object == nullptr) return;
    machine().log.print(Topic::kEvent, "{} {}: {}", name(), object->name(), name_of(event));
    object->post(event);
  };
  switch (type) {
    case Type::kCompletion:
      if (Cq* cq = cqs.find(subject)) cq->notify();
      if (mad_ports_.contains(subject)) mad_ports_.at(subject)->on_interrupt();
      return;
    case Type::kCqError:
      return post(cqs.find(subject), AsyncEvent::kCqError);
    case Type::kReceiveQueueLimit:
      return post(receive_queues.find(subject), AsyncEvent::kSrqLimitReached);
    case Type::kQpError:
      return post(qps.find(subject), static_cast<AsyncEvent>(data));
    case Type::kLastWqe:
      return post(qps.find(subject), AsyncEvent::kLastWqeReached);
    case Type::kSendQueueDrained:
      return post(qps.find(subject), AsyncEvent::kSqDrained);
    case Type::kLinkChange:
      sysfs().update_port(board(), port);
      for (const auto& [user, context] : contexts.all()) {
        if (!context->async_events) continue;
        context->async_events->post(data != 0 ? AsyncEvent::kPortActive : AsyncEvent::kPortError,
                                    port + 1);
      }
      return;
    default:
      return;
  }
}

Context::Context(NextDriver& device)
    : device_(device),
      user_(device.contexts.take(*this)),
      mmaps_(device.machine()),
      doorbell_(mmaps_.add({Mapping::Kind::kRegisters,
                            system_address(device.board().site.card, regs::doorbell_page(user()))},
                           formats::regs::kUserPageBytes, "the doorbell page")) {}

Ring Context::make_ring(std::uint32_t entries, std::size_t entry_bytes, std::string what) {
  Ring ring{std::bit_ceil(entries)};
  const std::uint64_t bytes = ring.entries * entry_bytes;
  ring.memory = machine().memory.allocate(bytes);
  ring.mmap = mmaps_.add({Mapping::Kind::kMemory, ring.memory.file_offset}, bytes, std::move(what));
  return ring;
}

}  // namespace hblsim::kernel::next
