// A port, from its set-up until its context ends.
#pragma once

#include <array>
#include <bitset>
#include <map>

#include "driver_shim/kernel/base/id_pool.h"
#include "driver_shim/kernel/hbl/hardware_qp.h"

namespace hblsim::kernel {

class GaudiDriver;

inline constexpr unsigned kFirstUserCq = 2;
inline constexpr unsigned kUserCqs = 14;
inline constexpr std::uint32_t kMaxCqEntries = 8192;
inline constexpr std::uint32_t kMaxWqEntries = 32768;

struct PortConfig {
  formats::abi::hbl::WqArray wqs{};
  std::array<std::uint32_t, formats::abi::hbl::kMaxBackPressureOffsets> back_pressure{};
  bool advanced = false;
  bool adaptive_timeout = false;
};

class Port {
 public:
  // `config` has been checked. `index` is the hardware's.
  Port(GaudiDriver& device, AddressSpace& space, unsigned index, const PortConfig& config);
  ~Port();

  unsigned index() const { return index_; }
  unsigned ib_port() const { return index_ + 1; }
  std::string name() const;
  bool external() const;
  unsigned asid() const { return asid_; }
  CardLink::Window registers() const;
  const PortConfig& config() const { return config_; }
  bool has_back_pressure() const;

  // What a program maps to reach a slot of the user pages.
  Mapping register_page(std::uint64_t slot) const;

  // Takes a number, or refuses. The CQ starts disabled.
  std::shared_ptr<HardwareCq> take_cq();
  // Null unless the CQ exists and is not destroyed.
  std::shared_ptr<HardwareCq> live_cq(unsigned number) const;

  HardwareQp& take_qp(unsigned wq_type, bool wide, Qp& owner);
  void make_rings(HardwareQp& qp);
  std::uint64_t swqe_bytes() const { return send_wqs_->entry_bytes(); }
  void fit_back_pressure_to(std::uint32_t entries);
  // Frees it at once, or after the drain if it has reached RTS.
  void release(HardwareQp& qp);
  void free_qp(std::uint32_t number);
  const std::map<std::uint32_t, std::unique_ptr<HardwareQp>>& qps() const { return qps_; }

  // Even ports of a macro have the slots 0 and 1, odd ports 2 and 3.
  unsigned user_encap_id() const { return index_ % 2 * 2; }
  // What a QP that asks for no tunnel gets.
  std::optional<unsigned> default_encap_id() const;

  std::bitset<formats::regs::kFifos> fifos;           // taken, by hardware number
  std::bitset<formats::regs::kFifos> doorbell_fifos;  // those of them that take doorbells
  bool has_encap = false;
  bool has_congestion_queue = false;

 private:
  GaudiDriver& device_;
  unsigned index_;
  unsigned asid_;
  PortConfig config_;
  std::optional<WqArray> send_wqs_;
  std::optional<WqArray> receive_wqs_;
  std::uint32_t smallest_ring_ = kMaxWqEntries;
  std::array<std::weak_ptr<HardwareCq>, kFirstUserCq + kUserCqs> cqs_;
  IdPool qp_numbers_{1};
  std::map<std::uint32_t, std::unique_ptr<HardwareQp>> qps_;
};

// The port's registers, with no context using it.
formats::regs::PortSetup idle_port_setup(const Board& board, unsigned index);

}  // namespace hblsim::kernel
