// The INFO ioctl.
#include <algorithm>
#include <cmath>

#include "driver_shim/kernel/accel/compute_device.h"
#include "driver_shim/kernel/base/counters.h"

namespace hblsim::kernel {
namespace {

namespace accel = formats::abi::accel;
namespace regs = formats::regs;
using Op = accel::InfoOp;

// The rate of the counter that TIME_SYNC reads; assumed.
constexpr std::uint64_t kNsPerDeviceTick = 20;

struct Query {
  Op op;
  std::string_view name;
  // Of a query about something that the model lacks, such as power or command submission.
  std::size_t zero_bytes = 0;
};

constexpr std::array kQueries{
    Query{Op::kHwIp, "HW_IP_INFO"},
    Query{Op::kHwEvents, "HW_EVENTS"},
    Query{Op::kDramUsage, "DRAM_USAGE"},
    Query{Op::kHwIdle, "HW_IDLE"},
    Query{Op::kDeviceStatus, "DEVICE_STATUS"},
    Query{Op::kUtilization, "DEVICE_UTILIZATION", 8},
    Query{Op::kHwEventsAggregate, "HW_EVENTS_AGGREGATE"},
    Query{Op::kClockRate, "CLK_RATE"},
    Query{Op::kResetCount, "RESET_COUNT", 8},
    Query{Op::kTimeSync, "TIME_SYNC"},
    Query{Op::kCsCounters, "CS_COUNTERS", 96},
    Query{Op::kPciCounters, "PCI_COUNTERS"},
    Query{Op::kClockThrottle, "CLK_THROTTLE_REASON", 40},
    Query{Op::kSyncManager, "SYNC_MANAGER"},
    Query{Op::kTotalEnergy, "TOTAL_ENERGY", 8},
    Query{Op::kPllFrequency, "PLL_FREQUENCY"},
    Query{Op::kPower, "POWER", 8},
    Query{Op::kOpenStats, "OPEN_STATS"},
    Query{Op::kLinkState, "HABANA_LINK_STATE"},
    Query{Op::kLinkCounters, "HABANA_LINK_COUNTERS"},
    Query{Op::kLastOpenTime, "LAST_ERR_OPEN_DEV_TIME"},
    Query{Op::kCsTimeoutEvent, "CS_TIMEOUT_EVENT", 16},
    Query{Op::kAllocPageSizes, "ALLOC_PAGE_SIZES"},
    Query{Op::kRegisterEventfd, "REGISTER_EVENTFD"},
    Query{Op::kUnregisterEventfd, "UNREGISTER_EVENTFD"},
    Query{Op::kGetEvents, "GET_EVENTS"},
    Query{Op::kUndefinedOpcodeEvent, "UNDEFINED_OPCODE_EVENT", 288},
    Query{Op::kPageFaultEvent, "PAGE_FAULT_EVENT"},
    Query{Op::kUserMappings, "USER_MAPPINGS"},
    // These write nothing until such an event has happened.
    Query{Op::kRazwiEvent, "RAZWI_EVENT"},
    Query{Op::kHwErrorEvent, "HW_ERR_EVENT"},
    Query{Op::kFirmwareErrorEvent, "FW_ERR_EVENT"},
};

const Query& query_of(Op op) {
  const auto* found = std::ranges::find(kQueries, op, &Query::op);
  if (found == kQueries.end()) {
    refuse(EINVAL, "INFO op {} is not served; 0-4, 6-20, 23-26, 28-31, 33, 34, 36 and 37 are",
           static_cast<unsigned>(op));
  }
  return *found;
}

accel::PllFrequency pll_frequency(const Machine& machine, std::uint32_t pll) {
  if (pll >= machine.facts.plls)
    refuse(EINVAL, "pll_index {} must be below {}", pll, machine.facts.plls);
  const auto nic_mhz = static_cast<std::uint16_t>(std::lround(machine.nic_clock_mhz));
  return {{pll == machine.facts.nic_pll ? nic_mhz : std::uint16_t{0}}};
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

accel::PciCounters ComputeDevice::sample_pci_counters() {
  const PciSample last = std::exchange(pci_sample_, {now(), board_.link.dma_bytes()});
  const double ms = std::chrono::duration<double, std::milli>(now() - last.at).count();
  const auto rate = [ms](std::uint64_t bytes) {
    return ms > 0 ? static_cast<std::uint64_t>(static_cast<double>(bytes) / ms) : 0;
  };
  return {rate(pci_sample_.bytes.read - last.bytes.read),
          rate(pci_sample_.bytes.written - last.bytes.written)};
}

void ComputeDevice::info(Call& call, accel::InfoArgs& args, bool control) {
  call.begin(kInfoVerb);
  if (args.pad != 0) refuse(EINVAL, "pad is {:#x}, but must be 0", args.pad);
  const Query& query = query_of(args.op);
  const std::string_view name = query.name;
  call.in("op={}, argument={}, return_size={}", name, args.argument, args.return_size);

  const bool eventfd = args.op == Op::kRegisterEventfd || args.op == Op::kUnregisterEventfd;
  if (control && (eventfd || args.op == Op::kGetEvents)) {
    refuse(EOPNOTSUPP, "op {} needs the compute node, not the control node", name);
  }
  if (!eventfd && (args.return_pointer == 0 || args.return_size == 0)) {
    refuse(EINVAL, "return_pointer and return_size must not be 0");
  }
  const auto reply = [&](std::span<const std::uint8_t> bytes) {
    if (bytes.empty()) return;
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
    case Op::kHwEvents:
    case Op::kHwEventsAggregate:
      // A count of each of the firmware's events, and there is no firmware.
      return reply(
          std::vector<std::uint8_t>(sizeof(std::uint32_t) * machine.facts.hw_ip.num_of_events));
    case Op::kClockRate: {
      const auto mhz = static_cast<std::uint32_t>(std::lround(machine.nic_clock_mhz));
      return reply(bytes_of(accel::ClockRate{mhz, mhz}));
    }
    case Op::kPllFrequency:
      return reply(bytes_of(pll_frequency(machine, args.argument)));
    case Op::kTimeSync:
      return reply(
          bytes_of(accel::TimeSync{static_cast<std::uint64_t>(to_ns(now())) / kNsPerDeviceTick,
                                   call.caller().clock_ns(CLOCK_MONOTONIC_RAW, now())}));
    case Op::kPciCounters:
      return reply(bytes_of(sample_pci_counters()));
    case Op::kOpenStats: {
      const auto period = std::chrono::duration_cast<std::chrono::milliseconds>(last_open_period_);
      return reply(bytes_of(accel::OpenStats{opens_, static_cast<std::uint64_t>(period.count()),
                                             context_ != nullptr, context_ && !file_is_open_}));
    }
    case Op::kLastOpenTime:
      return reply(bytes_of(opens_ == 0 ? 0 : call.caller().clock_ns(CLOCK_MONOTONIC, opened_at_)));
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
    default:
      return reply(std::vector<std::uint8_t>(query.zero_bytes));
  }
}

}  // namespace hblsim::kernel
