#include "driver_shim/kernel/hbl/context.h"

#include <algorithm>
#include <bit>

#include "driver_shim/kernel/hbl/driver.h"
#include "formats/patcher.h"

namespace hblsim::kernel {
namespace {

namespace hbl = formats::abi::hbl;
using formats::regs::kPorts;

void check_wq_array(const hbl::WqArray& wqs, bool generic, const DriverFacts& facts) {
  if (wqs.swq_granularity > hbl::Granularity::k64Bytes) {
    refuse(EINVAL, "swq_granularity {} must be 0 (32 bytes) or 1 (64 bytes)",
           static_cast<unsigned>(wqs.swq_granularity));
  }
  if (wqs.mem_id != hbl::MemoryId::kHost && wqs.mem_id != hbl::MemoryId::kDevice) {
    refuse(EINVAL, "mem_id {} must be 1 (host) or 2 (device)", static_cast<unsigned>(wqs.mem_id));
  }
  if (wqs.max_num_of_wqs > 1U << 24 || (generic && wqs.max_num_of_wqs < 2)) {
    refuse(EINVAL, "max_num_of_wqs {} must be {}", wqs.max_num_of_wqs,
           generic ? "2 to 2^24; WQ 0 is never a program's" : "1 to 2^24");
  }
  const std::uint32_t entries = wqs.max_num_of_wqes_in_wq;
  if (!std::has_single_bit(entries) || entries < facts.min_wq_entries || entries > kMaxWqEntries) {
    refuse(EINVAL, "max_num_of_wqes_in_wq {} must be a power of two from {} to {}", entries,
           facts.min_wq_entries, kMaxWqEntries);
  }
}

void check_back_pressure(Call& call, PortConfig& config, const DriverFacts& facts,
                         const Macro& macro) {
  if (facts.macro_back_pressure) {
    const unsigned given = config.back_pressure_addresses();
    std::fill(std::ranges::find(config.back_pressure, 0), config.back_pressure.end(), 0);
    const unsigned taken = config.back_pressure_addresses();
    if (taken != given) {
      call.warn("back-pressure-gap", "qp_wq_bp_offs[{}] is 0, so the offsets after it are ignored",
                taken);
    }
    if (taken + macro.back_pressure_addresses_in_use > facts.back_pressure_addresses) {
      refuse(EINVAL,
             "qp_wq_bp_offs has {} offsets, but a macro's two ports share {}, and the other port "
             "has taken {}",
             taken, facts.back_pressure_addresses, macro.back_pressure_addresses_in_use);
    }
  }
  for (unsigned i = 0; i < config.back_pressure.size(); ++i) {
    std::uint32_t& offset = config.back_pressure[i];
    if (i >= facts.back_pressure_addresses) offset = 0;
    if (offset != 0 && !config.advanced) {
      refuse(EINVAL, "qp_wq_bp_offs[{}] is {:#x}, but back-pressure needs an advanced port", i,
             offset);
    }
    if (offset > facts.max_back_pressure_offset) {
      refuse(EINVAL, "qp_wq_bp_offs[{}] is {:#x}, but must be at most {:#x}", i, offset,
             facts.max_back_pressure_offset);
    }
  }
}

// Reads as many of the program's `count` offsets as fit.
template <std::size_t kMost>
std::array<std::uint32_t, kMost> read_offsets(Call& call, std::string_view field,
                                              std::uint64_t pointer, std::uint32_t count) {
  if (pointer == 0 && count != 0)
    refuse(EINVAL, "{} is null, so its count must be 0, not {}", field, count);
  std::array<std::uint32_t, kMost> offsets{};
  call.copy_in(field, pointer,
               writable_bytes_of(offsets).first(std::min<std::size_t>(count, kMost) *
                                                sizeof(std::uint32_t)));
  return offsets;
}

std::optional<formats::regs::FetchAddResults> fetch_add_results(
    Call& call, const hbl::SetPortExRequest& request, const DriverFacts& facts) {
  const auto offsets = read_offsets<hbl::kFetchAddOffsets>(
      call, "atomic_fna_fifo_offs", request.fna_offsets_ptr, request.fna_offsets_count);
  const bool usable = facts.fetch_add_results && request.fna_mask_size != 0;
  if (!usable) {
    if ((offsets[0] | offsets[1]) != 0) {
      call.warn(
          "fetch-add-offsets", "atomic_fna_fifo_offs is ignored, as {}",
          facts.fetch_add_results ? "atomic_fna_mask_size is 0" : "only Gaudi3 has result slots");
    }
    return std::nullopt;
  }
  if (request.advanced == 0) {
    refuse(EINVAL, "atomic_fna_mask_size is {}, but fetch-add needs an advanced port",
           request.fna_mask_size);
  }
  if (request.fna_mask_size < 32) {
    call.note("fetch-add-mask",
              "hblsim writes all 32 bits of a result, whatever atomic_fna_mask_size is");
  }
  return formats::regs::FetchAddResults{{offsets[0], offsets[1]}};
}

}  // namespace

Context::Context(GaudiDriver& device, Call& call, const hbl::GetContextRequest& request)
    : device_(device),
      is_direct_(request.use_dvs != 0),
      ports_mask_(request.ports_mask == 0 ? kAllIbPorts : request.ports_mask & kAllIbPorts),
      compute_(device.compute().acquire_context(call, request.core_fd)),
      compute_reference_([&device] { device.compute().release_context(); }),
      mmaps_(device.machine()) {
  if (is_direct_) return;
  for (unsigned port = 1; port <= kPorts; ++port) {
    if ((ports_mask_ >> port & 1) == 0) continue;
    require_open(port);
    set_up(call, port,
           {.wqs = {hbl::WqArray{128, 256, hbl::MemoryId::kHost, hbl::Granularity::k32Bytes}}});
  }
}

Machine& Context::machine() const { return device_.machine(); }

std::string Context::port_name(std::uint32_t port) const {
  return device_.board().port_name(port - 1);
}

void Context::require_selected(std::uint32_t port) const {
  check_port("port_num", port);
  if ((ports_mask_ >> port & 1) == 0) {
    refuse(EINVAL, "port_num {} is not in the context's ports_mask {:#x}", port, ports_mask_);
  }
}

void Context::require_open(std::uint32_t port) const {
  require_selected(port);
  if (!device_.board().is_open(port - 1)) {
    refuse(ENODEV, "{} is closed, as its interface is down; leave it out of ports_mask",
           port_name(port));
  }
}

Port& Context::require_set_up(std::uint32_t port) const {
  require_open(port);
  if (find_port(port) == nullptr) {
    refuse(EPERM, "{} is not set up; call hbldv_set_port_ex on it first", port_name(port));
  }
  return *find_port(port);
}

void Context::set_port_ex(Call& call, const hbl::SetPortExRequest& request) {
  const std::uint32_t port = request.port_num;
  require_selected(port);
  PortConfig config{.back_pressure = read_offsets<hbl::kMaxBackPressureOffsets>(
                        call, "qp_wq_bp_offs", request.bp_offsets_ptr, request.bp_offsets_count),
                    .advanced = request.advanced != 0,
                    .adaptive_timeout = request.adaptive_timeout_en != 0,
                    .fetch_add_results = fetch_add_results(call, request, machine().facts)};
  std::copy_n(request.wq_arrays.begin(), kWqArrays, config.wqs.begin());

  require_open(port);
  if (find_port(port) != nullptr) {
    refuse(EPERM,
           "{} is already set up; a context may do so once, and ibv_open_device has done it "
           "for all ports",
           port_name(port));
  }
  check_back_pressure(call, config, machine().facts, device_.macro_of(port - 1));

  const std::uint64_t bit = std::uint64_t{1} << port;
  if ((ports_half_set_up & bit) != 0) {
    call.warn("D6", "D6: the last set-up of {} failed, so the real driver gives EPERM now",
              port_name(port));
  }
  ports_half_set_up |= bit;
  for (unsigned array = 0; array < kWqArrays; ++array) {
    if (is_empty(config.wqs[array])) continue;
    const bool generic = array == hbl::wq_array::kGeneric;
    if (!generic) collective_ids_.check_array(array, config.wqs[array]);
    check_wq_array(config.wqs[array], generic, machine().facts);
  }
  set_up(call, port, config);
  for (const unsigned array : {hbl::wq_array::kScaleUp, hbl::wq_array::kScaleOut}) {
    if (!is_empty(config.wqs[array])) collective_ids_.add_array(array, config.wqs[array]);
  }
}

std::uint32_t Context::reserve_collective_qps(const hbl::ReserveQpsRequest& request) {
  if (!machine().facts.has_collective_qps()) refuse(EOPNOTSUPP, "only Gaudi3 has collective QPs");
  const bool scale_out = request.is_scale_out != 0;
  const std::string_view kind = scale_out ? "external" : "internal";
  const std::uint64_t external = std::uint64_t{device_.board().site.external_ports} << 1;
  const std::uint64_t of_kind = ports_mask_ & (scale_out ? external : ~external);
  const std::uint64_t ports = request.ports_mask != 0 ? request.ports_mask : of_kind;
  if (ports == 0)
    refuse(EINVAL, "is_scale_out is {}, but the context has no {} port", request.is_scale_out,
           kind);
  if ((ports & ~of_kind) != 0) {
    refuse(EINVAL,
           "ports_mask {:#x} must lie within {:#x}, the context's {} ports; bit n is port n", ports,
           of_kind, kind);
  }
  for (unsigned port = 1; port <= kPorts; ++port) {
    if ((ports >> port & 1) != 0) require_open(port);
  }
  return collective_ids_.reserve(scale_out ? hbl::wq_array::kScaleOut : hbl::wq_array::kScaleUp,
                                 ports);
}

void Context::set_up(Call& call, std::uint32_t port, const PortConfig& config) {
  const Port& made =
      *(ports_[port - 1] = std::make_unique<Port>(device_, compute_.space(), port - 1, config));

  DriverHistory& history = device_.history();
  history.last_port_was_advanced = config.advanced;
  auto& earlier = history.ports[port - 1];
  if (earlier.adaptive_timeout && !config.adaptive_timeout) {
    call.warn("D11", "D11: the real driver leaves {} with an earlier context's {} retries",
              made.name(), kAdaptiveRetries);
  }
  if (earlier.back_pressure && !made.has_back_pressure() && !made.facts().macro_back_pressure) {
    call.warn("D11",
              "D11: the real driver leaves the WQE index checks of {} off, as an earlier "
              "context had back-pressure",
              made.name());
  }
  earlier.adaptive_timeout |= config.adaptive_timeout;
  earlier.back_pressure |= made.has_back_pressure();
}

hbl::QueryPortReply Context::query_port(std::uint32_t port) const {
  require_open(port);
  const DriverFacts& facts = machine().facts;
  const auto count = [](const Numbering& ids) {
    return static_cast<std::uint8_t>(ids.even_port.count);
  };
  hbl::QueryPortReply reply{.max_num_of_qps = facts.qp_numbers.even_port.count + 1,
                            .num_allocated_qps = 1,
                            .max_cq_size = kMaxCqEntries * 16,
                            .max_num_of_cqs = count(facts.cq_numbers),
                            .max_num_of_usr_fifos = count(facts.fifo_numbers),
                            .max_num_of_encaps = count(facts.encap_numbers)};
  if (facts.has_collective_qps()) {
    reply.max_num_of_scale_out_coll_qps = facts.scale_out_ids.count;
    reply.max_num_of_coll_qps = facts.scale_up_ids.count;
    reply.base_scale_out_coll_qp_num = facts.scale_out_ids.first;
    reply.base_coll_qp_num = facts.scale_up_ids.first;
    reply.coll_qps_offset = formats::patcher::qpn_on(port - 1, 0);
  }
  const Port* const found = find_port(port);
  if (found == nullptr) return reply;
  for (const auto& [qpn, qp] : found->qps()) {
    if (found->wq_array_of(qpn) != hbl::wq_array::kGeneric) break;
    ++reply.num_allocated_qps;
    reply.max_allocated_qp_num = qpn;
  }
  return reply;
}

}  // namespace hblsim::kernel
