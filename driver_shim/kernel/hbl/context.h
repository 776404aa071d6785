// A card's one user context: its ports, its objects and their mappings.
#pragma once

#include "driver_shim/kernel/accel/compute_context.h"
#include "driver_shim/kernel/hbl/port.h"
#include "driver_shim/kernel/uverbs/mmap_table.h"
#include "driver_shim/kernel/uverbs/objects.h"

namespace hblsim::kernel {

inline constexpr std::uint64_t kAllIbPorts = ((std::uint64_t{1} << formats::regs::kPorts) - 1) << 1;

// Ports are IB ports here, counted from 1.
class Context {
 public:
  Context(GaudiDriver& device, Call& call, const formats::abi::hbl::GetContextRequest& request);

  GaudiDriver& device() const { return device_; }
  Machine& machine() const;
  bool is_direct() const { return is_direct_; }  // opened by hbldv_open_device
  std::uint64_t ports_mask() const { return ports_mask_; }

  std::string port_name(std::uint32_t port) const;

  // The driver's three checks of a port, each of which includes those before it.
  void require_selected(std::uint32_t port) const;
  void require_open(std::uint32_t port) const;
  Port& require_set_up(std::uint32_t port) const;
  // Null if the port is not set up.
  Port* find_port(std::uint32_t port) const { return ports_.at(port - 1).get(); }

  void set_port_ex(Call& call, const formats::abi::hbl::SetPortExRequest& request);
  formats::abi::hbl::QueryPortReply query_port(std::uint32_t port) const;
  // Returns the id.
  std::uint32_t reserve_collective_qps(const formats::abi::hbl::ReserveQpsRequest& request);

  CollectiveIds& collective_ids() { return collective_ids_; }
  MmapTable& mmaps() { return mmaps_; }
  ObjectTable& objects() { return objects_; }

  std::shared_ptr<EventFile> async_events;  // the first one made
  bool has_pd = false;
  IdPool verbs_qp_numbers;

  // What the program has done, for telling when it would meet a bug of the real driver.
  std::uint64_t ports_queried = 0;
  std::uint64_t ports_half_set_up = 0;
  std::multimap<std::pair<unsigned, std::uint32_t>, const Qp*> reset_qps;  // by port and number

 private:
  void set_up(Call& call, std::uint32_t port, const PortConfig& config);

  GaudiDriver& device_;
  bool is_direct_;
  std::uint64_t ports_mask_;
  ComputeContext& compute_;
  Cleanup compute_reference_;
  MmapTable mmaps_;
  CollectiveIds collective_ids_{machine().facts};
  std::array<std::unique_ptr<Port>, formats::regs::kPorts> ports_;
  ObjectTable objects_;
};

}  // namespace hblsim::kernel
