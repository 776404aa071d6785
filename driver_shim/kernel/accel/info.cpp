// The INFO ioctl.
#include <algorithm>

#include "driver_shim/kernel/accel/compute_device.h"
#include "driver_shim/kernel/base/counters.h"

namespace hblsim::kernel {
namespace {

namespace accel = formats::abi::accel;
namespace regs = formats::regs;
using Op = accel::InfoOp;

std::string_view name_of(Op op) {
  switch (op) {
    case Op::kHwIp:
      return "HW_IP_INFO";
    case Op::kDramUsage:
      return "DRAM_USAGE";
    case Op::kHwIdle:
      return "HW_IDLE";
    case Op::kDeviceStatus:
      return "DEVICE_STATUS";
    case Op::kSyncManager:
      return "SYNC_MANAGER";
    case Op::kLinkState:
      return "HABANA_LINK_STATE";
    case Op::kLinkCounters:
      return "HABANA_LINK_COUNTERS";
    case Op::kAllocPageSizes:
      return "ALLOC_PAGE_SIZES";
    case Op::kRegisterEventfd:
      return "REGISTER_EVENTFD";
    case Op::kUnregisterEventfd:
      return "UNREGISTER_EVENTFD";
    case Op::kGetEvents:
      return "GET_EVENTS";
    case Op::kPageFaultEvent:
      return "PAGE_FAULT_EVENT";
    case Op::kUserMappings:
      return "USER_MAPPINGS";
  }
  refuse(EINVAL, "INFO op {} is not served; 0, 2-4, 14, 19, 20, 26, 28-30, 33 and 34 are",
         static_cast<unsigned>(op));
}

accel::HwIpInfo hw_ip(const Board& board) {
  const ChipFacts& chip = board.machine.chip;
  const DriverFacts& facts = board.machine.facts;
  accel::HwIpInfo info = facts.hw_ip;
  info.sram_base_address = chip.sram.base;
  info.sram_size = static_cast<std::uint32_t>(chip.sram.bytes);
  info.dram_base_address = chip.device_virtual.base;
  info.dram_size = chip.hbm.bytes - facts.driver_hbm_bytes;
  info.dram_enabled = 1;
  info.dram_page_size = facts.hbm_page_bytes;
  info.default_alloc_page_size = facts.hbm_page_bytes;
  info.reserved_dram_size = facts.driver_hbm_bytes;
  info.device_id = chip.pci_device;
  info.module_id = board.site.module_id;
  info.revision_id = kPciRevision;
  info.security_enabled = 1;
  info.nic_ports_mask = (1U << regs::kPorts) - 1;
  info.nic_ports_external_mask = board.site.external_ports;
  std::ranges::copy(fmt::format("hblsim-{}-fw-{}", chip.name, kFirmwareVersion),
                    info.cpucp_version.begin());
  return info;
}

unsigned port_in(const accel::InfoArgs& args) {
  if (args.argument >= regs::kPorts) {
    refuse(EINVAL, "argument {} must be a hardware port number, 0 to {}", args.argument,
           regs::kPorts - 1);
  }
  return args.argument;
}

accel::LinkCounters link_counters(Call& call, Board& board, const accel::InfoArgs& args) {
  const unsigned port = port_in(args);
  accel::LinkCounters list{};
  call.copy_in("return_pointer", args.return_pointer,
               writable_bytes_of(list).first(std::min<std::size_t>(args.return_size, sizeof list)));
  if (list.names_pointer == 0 || list.values_pointer == 0) {
    refuse(EINVAL, "the names and values pointers must not be null");
  }
  list.count = 0;
  for (const Counter& counter : name_counters(board.link.port(port).read(regs::kPortCounters))) {
    std::array<char, accel::kLinkCounterNameBytes> name{};
    counter.name.copy(name.data(), name.size());
    call.copy_out("the names pointer", list.names_pointer + list.count * sizeof name,
                  bytes_of(name));
    call.copy_out("the values pointer", list.values_pointer + list.count * sizeof counter.value,
                  bytes_of(counter.value));
    ++list.count;
  }
  return list;
}

}  // namespace

void ComputeDevice::info(Call& call, accel::InfoArgs& args, bool control) {
  call.begin(kInfoVerb);
  if (args.pad != 0) refuse(EINVAL, "pad is {:#x}, but must be 0", args.pad);
  const std::string_view name = name_of(args.op);
  call.in("op={}, argument={}, return_size={}", name, args.argument, args.return_size);

  const bool eventfd = args.op == Op::kRegisterEventfd || args.op == Op::kUnregisterEventfd;
  if (control && (eventfd || args.op == Op::kGetEvents)) {
    refuse(EOPNOTSUPP, "op {} needs the compute node, not the control node", name);
  }
  if (!eventfd && (args.return_pointer == 0 || args.return_size == 0)) {
    refuse(EINVAL, "return_pointer and return_size must not be 0");
  }
  const auto reply = [&](std::span<const std::uint8_t> bytes) {
    call.copy_out("return_pointer", args.return_pointer,
                  bytes.first(std::min<std::size_t>(bytes.size(), args.return_size)));
  };

  const Machine& machine = board_.machine;
  switch (args.op) {
    case Op::kHwIp:
      return reply(bytes_of(hw_ip(board_)));
    case Op::kDramUsage: {
      const std::uint64_t used = context_ ? context_->allocated_hbm_bytes() : 0;
      return reply(bytes_of(accel::DramUsage{hw_ip(board_).dram_size - used, control ? 0 : used}));
    }
    case Op::kHwIdle:
      return reply(bytes_of(accel::HwIdle{.is_idle = 1}));
    case Op::kDeviceStatus:
      return reply(bytes_of(accel::DeviceStatusInfo{accel::DeviceStatus::kOperational}));
    case Op::kSyncManager:
      if (args.argument >= machine.chip.sync_managers.count) {
        refuse(EINVAL, "dcore {} must be below {}", args.argument,
               machine.chip.sync_managers.count);
      }
      // With no command submission, the driver keeps no object for itself.
      return reply(bytes_of(accel::SyncManagerInfo{}));
    case Op::kLinkState: {
      const unsigned port = port_in(args);
      const bool up = board_.link_is_up(port);
      constexpr std::uint8_t kPoor = 0;
      constexpr std::uint8_t kExcellent = 2;
      return reply(bytes_of(accel::LinkState{up, board_.is_open(port), up ? kExcellent : kPoor}));
    }
    case Op::kLinkCounters:
      return reply(bytes_of(link_counters(call, board_, args)));
    case Op::kAllocPageSizes:
      return reply(bytes_of(machine.facts.hbm_page_sizes));

    case Op::kRegisterEventfd:
      if (has_eventfd_) refuse(EINVAL, "an eventfd is already registered; unregister it first");
      if (static_cast<int>(args.argument) < 0) refuse(EBADF, "the argument must be an eventfd");
      call.note("eventfd", "hblsim does not signal this eventfd; poll with GET_EVENTS");
      has_eventfd_ = true;
      return;
    case Op::kUnregisterEventfd:
      if (!has_eventfd_) refuse(EINVAL, "no eventfd is registered");
      has_eventfd_ = false;
      return;
    case Op::kGetEvents:
      if (args.return_size < sizeof events_) refuse(EINVAL, "return_size must be at least 8");
      call.out("events={:#x}", events_);
      return reply(bytes_of(std::exchange(events_, 0)));

    case Op::kPageFaultEvent:
      if (fault_) reply(bytes_of(fault_->event));
      return;
    case Op::kUserMappings: {
      if (!fault_) return;
      const std::span list(fault_->mappings);
      args.argument = static_cast<std::uint32_t>(list.size());
      if (args.return_size < list.size_bytes()) {
        refuse(ENOMEM, "return_size is {}, but {} mappings need {}", args.return_size, list.size(),
               list.size_bytes());
      }
      return reply({reinterpret_cast<const std::uint8_t*>(list.data()), list.size_bytes()});
    }
  }
}

}  // namespace hblsim::kernel
