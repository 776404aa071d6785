#include "driver_shim/kernel/hbl/small_objects.h"

#include "driver_shim/kernel/hbl/driver.h"
#include "formats/patcher.h"

namespace hblsim::kernel {
namespace {

namespace hbl = formats::abi::hbl;
namespace regs = formats::regs;

unsigned choose_fifo(Call& call, const Port& port, std::uint32_t hint) {
  const IdRange ids = port.facts().fifo_numbers.of(port.index());
  if (hint != 0 && !ids.contains(hint)) {
    call.warn("D8", "D8: the real driver leaks id {}, and gives EBUSY for it from now on", hint);
    refuse(EINVAL, "usr_fifo_num_hint {} must be 0 for any, or {} to {} on {}", hint, ids.first,
           ids.last(), port.name());
  }
  if (hint != 0) {
    if (port.fifos[hint - 1]) {
      refuse(EBUSY, "usr_fifo_num_hint {} is taken on {}; 0 asks for any", hint, port.name());
    }
    return hint - 1;
  }
  for (unsigned id = ids.first; ids.contains(id); ++id) {
    if (!port.fifos[id - 1]) return id - 1;
  }
  refuse(EBUSY, "{} has all its {} FIFOs in use", port.name(), ids.count);
}

bool feeds_patcher(hbl::FifoMode mode) {
  return mode == hbl::FifoMode::kPatcherShort || mode == hbl::FifoMode::kPatcherLong;
}

// Refuses a mode that is not served.
std::uint32_t fifo_bytes(const hbl::CreateFifoRequest& request, const DriverFacts& facts) {
  const auto mode = static_cast<unsigned>(request.mode);
  if (request.mode <= hbl::FifoMode::kCongestion) {
    if (request.num_sobs != 0 || request.dir_dup_mask != 0) {
      refuse(EOPNOTSUPP,
             "mode {}: hblsim takes num_sobs and dir_dup_mask only for the patcher's FIFOs", mode);
    }
    return facts.fifo_bytes;
  }
  if (!facts.has_collective_qps() || request.mode > hbl::FifoMode::kPatcherLong) {
    refuse(EINVAL, "mode {} must be 0 (doorbells) or 1 (congestion control){}", mode,
           facts.has_collective_qps() ? ", or 6 or 7 (the direct patcher)" : "");
  }
  if (!feeds_patcher(request.mode)) {
    refuse(EOPNOTSUPP, "mode {}: hblsim lacks {}; use 6 or 7, the direct patcher", mode,
           request.mode < hbl::FifoMode::kLinearWqes ? "the patcher's context mode"
                                                     : "FIFOs that take whole WQEs");
  }
  return request.mode == hbl::FifoMode::kPatcherShort ? formats::patcher::kShortFifoBytes
                                                      : formats::patcher::kLongFifoBytes;
}

// Whether `count` objects from the offset `first` all lie in one group of a sync manager.
bool are_sync_objects(const Machine& machine, std::uint64_t first, std::uint64_t count) {
  constexpr std::uint64_t kObjectsInGroup = 8192;
  const SyncManagers& managers = machine.chip.sync_managers;
  const std::uint64_t offset = first - managers.offset;
  const std::uint64_t group_bytes = machine.facts.sync_group_bytes;
  return first % 4 == 0 && offset / managers.stride < managers.count &&
         offset % managers.stride / group_bytes < machine.facts.sync_groups &&
         offset % group_bytes / 4 + count <= kObjectsInGroup;
}

void check_patcher_fifo(Call& call, const Context& context, const hbl::CreateFifoRequest& request) {
  const std::uint32_t even_port = (request.port_num - 1) / 2 * 2 + 1;
  if (request.dir_dup_mask > 3) {
    refuse(EINVAL, "dir_dup_mask {:#x} may have only bit 0, for port {}, and bit 1, for port {}",
           request.dir_dup_mask, even_port, even_port + 1);
  }
  for (const unsigned odd : {0U, 1U}) {
    if ((request.dir_dup_mask >> odd & 1) != 0 &&
        !context.device().board().is_open(even_port + odd - 1)) {
      refuse(EINVAL, "dir_dup_mask {:#x} names {}, which is closed", request.dir_dup_mask,
             context.port_name(even_port + odd));
    }
  }
  if (request.num_sobs == 0) return;
  if (!are_sync_objects(context.machine(), request.base_sob_addr, request.num_sobs)) {
    refuse(EINVAL,
           "base_sob_addr {:#x} must be a sync object's offset from the register base, with "
           "num_sobs = {} of them in its group",
           request.base_sob_addr, request.num_sobs);
  }
  call.note("sob-fifo",
            "on a board, only the card's own engines can feed a FIFO that has sync objects; hblsim "
            "lacks them, and lets the program do it");
}

unsigned choose_encap(Call& call, const Port& port) {
  const IdRange ids = port.facts().encap_numbers.of(port.index());
  for (unsigned id = ids.first; ids.contains(id); ++id) {
    if (!port.encaps[id]) return id;
  }
  if (ids.count > 1) {
    refuse(EBUSY, "{} has all its {} encapsulations in use", port.name(), ids.count);
  }
  call.warn("D13", "D13: the real driver reports two encapsulations a port, but refuses this too");
  refuse(EBUSY, "{} has its one encapsulation already", port.name());
}

void check_tunnel(const hbl::CreateEncapRequest& request, const DriverFacts& facts) {
  const auto type = static_cast<unsigned>(request.encap_type);
  const std::uint32_t bytes = request.tnl_hdr_size;
  const bool udp = request.encap_type == hbl::EncapType::kOverUdp;
  if (!facts.any_tunnel) {
    if (!udp) refuse(EOPNOTSUPP, "encap_type {}: this chip takes only 2 (UDP)", type);
    if (bytes != 32) refuse(EOPNOTSUPP, "tnl_hdr_size {}: this chip takes only 32", bytes);
  }
  if (!udp && request.encap_type != hbl::EncapType::kOverIpv4) {
    refuse(EOPNOTSUPP, "encap_type {} must be 1 (IPv4) or 2 (UDP)", type);
  }
  if (bytes == 0 || bytes > 32 || bytes % 4 != 0) {
    refuse(EINVAL, "tnl_hdr_size {} must be a multiple of 4, from 4 to 32", bytes);
  }
}

}  // namespace

Pd::Pd(Context& context) : context_(context) {
  if (context.has_pd) refuse(ESRCH, "a context has one PD, and it is allocated; share that one");
  context.has_pd = true;
}

UserFifo::UserFifo(Call& call, Context& context, const hbl::CreateFifoRequest& request)
    : port_(context.require_set_up(request.port_num)),
      hardware_(choose_fifo(call, port_, request.usr_fifo_num_hint)),
      bytes_(fifo_bytes(request, port_.facts())) {
  if (feeds_patcher(request.mode)) check_patcher_fifo(call, context, request);
  space_ = port_.take_fifo_space(bytes_);
  index_ = context.machine().memory.allocate(sizeof(std::uint32_t));
  if (request.num_sobs == 0) {
    index_handle_ =
        context.mmaps().add({Mapping::Kind::kIndex, index_.file_offset}, index_.bytes.size(),
                            "the index page of " + UserFifo::name());
  }
  registers_handle_ = context.mmaps().add(port_.fifo_register(hardware_).page, regs::kUserPageBytes,
                                          "the register page of " + UserFifo::name());
  port_.fifos[hardware_] = true;
  port_.doorbell_fifos[hardware_] = request.mode == hbl::FifoMode::kDoorbell;
  port_.registers().write(regs::kFifo,
                          {1, request.mode == hbl::FifoMode::kCongestion, port_.asid(),
                           regs::kKernelAsid, index_.bus_address},
                          hardware_);
  if (bytes_ != regs::FifoSize{}.bytes)
    port_.registers().write(regs::kFifoSize, {bytes_}, hardware_);
  if (feeds_patcher(request.mode)) {
    port_.registers().write(regs::kPatcherFifo,
                            {bytes_, request.dir_dup_mask, request.base_sob_addr, request.num_sobs},
                            hardware_);
  }
}

UserFifo::~UserFifo() {
  port_.registers().write(regs::kFifo, {}, hardware_);
  port_.fifos[hardware_] = false;
  port_.doorbell_fifos[hardware_] = false;
}

std::string UserFifo::name() const {
  return fmt::format("{} FIFO {}", port_.name(), hardware_ + 1);
}

hbl::CreateFifoReply UserFifo::reply() const {
  return {index_handle_.offset,
          registers_handle_.offset,
          hardware_ + 1,
          port_.fifo_register(hardware_).offset,
          bytes_,
          bytes_ / 2};
}

Encapsulation::Encapsulation(Call& call, Context& context, const hbl::CreateEncapRequest& request)
    : port_(context.require_set_up(request.port_num)), id_(choose_encap(call, port_)) {
  check_tunnel(request, context.machine().facts);

  regs::Encap tunnel{.header_bytes = request.tnl_hdr_size};
  if (request.encap_type == hbl::EncapType::kOverUdp) {
    tunnel.udp_port = request.udp_dst_port;
  } else {
    tunnel.source_ipv4 = request.ipv4_addr;
    tunnel.ip_protocol = request.ip_proto;
  }
  call.copy_in("tnl_hdr_ptr", request.tnl_hdr_ptr,
               std::span(tunnel.header).first(request.tnl_hdr_size));
  port_.encaps[id_] = true;
  port_.registers().write(regs::kEncap, tunnel, id_);
}

Encapsulation::~Encapsulation() {
  port_.registers().write(regs::kEncap, {}, id_);
  port_.encaps[id_] = false;
}

std::string Encapsulation::name() const {
  return fmt::format("{} encapsulation {}", port_.name(), id_);
}

}  // namespace hblsim::kernel
