#include "driver_shim/kernel/hbl/cq.h"

#include <algorithm>
#include <bit>

#include "driver_shim/kernel/hbl/driver.h"

namespace hblsim::kernel {
namespace {

namespace hbl = formats::abi::hbl;
namespace regs = formats::regs;
namespace cqe = formats::cqe;

regs::Ring ring_of(const HardwareCq& cq) {
  return {1, regs::kKernelAsid, cq.ring.bus_address, cq.entries, cq.index.bus_address};
}

bool has_valid_entries(const HardwareCq& cq) {
  std::uint32_t written = 0;
  std::memcpy(&written, cq.index.bytes.data(), sizeof written);
  for (std::uint32_t i = 0; i < std::min(written, cq.entries); ++i) {
    if (formats::get(cq.ring.bytes.subspan(i * cqe::kBytes), cqe::kValid) != 0) return true;
  }
  return false;
}

}  // namespace

Cq::Cq(Call& call, Context& context, const hbl::CreateCqRequest& request, std::uint32_t entries,
       std::shared_ptr<EventFile> events, std::uint64_t cookie)
    : context_(context),
      native_((request.flags & hbl::kCqNative) != 0),
      congestion_(request.cq_type == hbl::CqType::kCongestion),
      events_(std::move(events), cookie) {
  if (!native_) context.require_selected(request.port_num);
  if (request.cq_type > hbl::CqType::kCongestion) {
    refuse(EINVAL, "cq_type {} must be 0 (QP) or 1 (congestion control)",
           static_cast<unsigned>(request.cq_type));
  }
  if (congestion_) {
    native_ = false;
    add_congestion_queue(call, request.port_num, entries);
  } else if (!native_) {
    add_completion_queue(call, request.port_num, entries);
  } else {
    if (context.ports_mask() == 0) refuse(EINVAL, "the context's ports_mask selects no port");
    for (unsigned port = 1; port <= regs::kPorts; ++port) {
      if ((context.ports_mask() >> port & 1) != 0) add_completion_queue(call, port, entries);
    }
  }
}

Cq::~Cq() {
  if (congestion_) return;
  for (const Part& part : parts_) {
    auto& history = context_.device().history().ports[part.port->index()];
    history.cqs_left_with_entries[part.hardware->number] = has_valid_entries(*part.hardware);
  }
}

Cq::Part& Cq::add_part(Port& port, std::shared_ptr<HardwareCq> hardware, std::uint32_t entries) {
  HostMemory& memory = context_.machine().memory;
  HardwareCq& cq = *hardware;
  cq.entries = entries;
  cq.ring = memory.allocate(entries * cqe::kBytes);
  cq.index = memory.allocate(sizeof(std::uint32_t));
  Part& part = parts_.emplace_back(Part{&port, std::move(hardware)});
  part.ring = context_.mmaps().add({Mapping::Kind::kMemory, cq.ring.file_offset},
                                   cq.ring.bytes.size(), "the ring of " + name_of(part));
  part.index = context_.mmaps().add({Mapping::Kind::kIndex, cq.index.file_offset},
                                    cq.index.bytes.size(), "the index page of " + name_of(part));
  return part;
}

void Cq::add_completion_queue(Call& call, std::uint32_t ib_port, std::uint32_t entries) {
  Port& port = context_.require_set_up(ib_port);
  auto taken = port.take_cq();
  entries = std::max(entries, 4U);
  if (!std::has_single_bit(entries) || entries > kMaxCqEntries) {
    refuse(EINVAL, "cqe {} must be a power of two, at most {}", entries, kMaxCqEntries);
  }
  Part& part = add_part(port, std::move(taken), entries);
  HardwareCq& cq = *part.hardware;
  part.registers = context_.mmaps().add(port.cq_register(cq.number).page, regs::kUserPageBytes,
                                        "the register page of " + name_of(part));
  cq.owner = &events_;
  port.registers().write(regs::kCq, ring_of(cq), cq.number);
  part.disable = Cleanup([&port, &cq] {
    port.registers().write(regs::kCq, {}, cq.number);
    cq.owner = nullptr;
  });

  if (context_.device().history().ports[port.index()].cqs_left_with_entries[cq.number]) {
    call.warn("D9",
              "D9: the real driver's ring for {} would still hold valid entries of the last CQ "
              "with that number; clear them before destroying a CQ",
              name_of(part));
  }
}

void Cq::add_congestion_queue(Call& call, std::uint32_t ib_port, std::uint32_t entries) {
  context_.require_selected(ib_port);
  const bool real_driver_allows = context_.device().history().last_port_was_advanced;
  const Port* set_up = context_.find_port(ib_port);
  const bool allowed = set_up != nullptr ? set_up->config().advanced : real_driver_allows;
  if (allowed != real_driver_allows) {
    call.warn("D7", "D7: the real driver would {} this, going by the port that was set up last",
              real_driver_allows ? "accept" : "refuse");
  }
  if (!allowed) {
    refuse(EOPNOTSUPP, "cq_type CC needs {} to be set up as advanced", context_.port_name(ib_port));
  }
  context_.require_open(ib_port);
  constexpr std::uint32_t kMaxEntries = 1 << 17;
  if (!std::has_single_bit(entries) || entries < 16 || entries > kMaxEntries) {
    refuse(EINVAL, "cqe {} of a CC CQ must be a power of two from 16 to {}", entries, kMaxEntries);
  }
  Port& port = context_.require_set_up(ib_port);
  if (port.has_congestion_queue) refuse(EBUSY, "{} has its one CC CQ already", port.name());

  Part& part = add_part(port, std::make_shared<HardwareCq>(), entries);
  port.has_congestion_queue = true;
  port.registers().write(regs::kCongestionQueue, ring_of(*part.hardware));
  part.disable = Cleanup([&port] {
    port.registers().write(regs::kCongestionQueue, {});
    port.has_congestion_queue = false;
  });
}

void Cq::before_destroy(Call& call) {
  if (congestion_ && !context_.device().history().last_port_was_advanced) {
    call.warn("D7",
              "D7: the real driver would refuse to destroy {}, as the port that was set up "
              "last is not advanced",
              name());
  }
}

std::string Cq::name_of(const Part& part) const {
  return congestion_ ? fmt::format("{} CC CQ", part.port->name())
                     : fmt::format("{} CQ {}", part.port->name(), part.hardware->number);
}

std::string Cq::name() const {
  return name_of(parts_.front()) + (parts_.size() > 1 ? " (and one on each other port)" : "");
}

std::vector<hbl::CreateCqReply> Cq::driver_reply() const {
  std::vector<hbl::CreateCqReply> records(native_ ? 2 + parts_.back().port->ib_port() : 1);
  for (const Part& part : parts_) {
    const unsigned number = part.hardware->number;
    const std::uint32_t slot = congestion_ ? 0 : part.port->cq_register(number).offset;
    records[native_ ? 1 + part.port->ib_port() : 0] = {
        part.ring.offset,
        part.index.offset,
        part.registers.offset,
        slot,
        number,
        static_cast<std::uint32_t>(part.hardware->ring.bytes.size())};
  }
  return records;
}

std::shared_ptr<HardwareCq> Cq::serving(Call& call, std::string_view field,
                                        const Port& port) const {
  if (congestion_) {
    call.warn("foreign-cq", "{} is {}, so the QP's completions will be discarded", field, name());
    return nullptr;
  }
  const auto own = std::ranges::find(parts_, &port, &Part::port);
  if (own != parts_.end()) return own->hardware;

  const unsigned number = parts_.front().hardware->number;
  auto same_number = port.live_cq(number);
  if (!same_number) {
    refuse(EINVAL, "{} is {}, but must be a CQ of the QP's port, {}", field, name(), port.name());
  }
  call.warn("foreign-cq", "{} is {}, but the QP's completions will go to {} CQ {}", field, name(),
            port.name(), number);
  return same_number;
}

}  // namespace hblsim::kernel
