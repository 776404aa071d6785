// A port, from its set-up until its context ends.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <map>

#include "driver_shim/kernel/base/id_pool.h"
#include "driver_shim/kernel/hbl/collective_ids.h"
#include "driver_shim/kernel/hbl/hardware_qp.h"

namespace hblsim::kernel {

class GaudiDriver;

inline constexpr std::uint32_t kMaxCqEntries = 8192;
inline constexpr std::uint32_t kMaxWqEntries = 32768;

inline constexpr unsigned kWqArrays = 3;  // those of hbl::wq_array

inline bool is_empty(const formats::abi::hbl::WqArray& wqs) {
  return wqs.max_num_of_wqs == 0 || wqs.max_num_of_wqes_in_wq == 0;
}

struct PortConfig {
  unsigned back_pressure_addresses() const {
    return static_cast<unsigned>(std::ranges::count_if(back_pressure, std::identity{}));
  }

  std::array<formats::abi::hbl::WqArray, kWqArrays> wqs{};
  std::array<std::uint32_t, formats::abi::hbl::kMaxBackPressureOffsets> back_pressure{};
  bool advanced = false;
  bool adaptive_timeout = false;
  std::optional<formats::regs::FetchAddResults> fetch_add_results{};
};

// What two ports take from one supply.
struct Macro {
  std::uint32_t fifo_bytes_in_use = 0;
  unsigned back_pressure_addresses_in_use = 0;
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
  const DriverFacts& facts() const;
  bool has_back_pressure() const { return config_.back_pressure_addresses() != 0; }
  bool is_plain() const;

  // What a program maps to reach a register, and where in that page it lies.
  struct UserRegister {
    Mapping page;
    std::uint32_t offset;
  };
  UserRegister fifo_register(unsigned hardware_fifo) const;
  UserRegister cq_register(unsigned cq) const;
  // Holds that much of the macro's FIFO memory, or refuses.
  Cleanup take_fifo_space(std::uint32_t bytes);

  // Takes a number, or refuses. The CQ starts disabled.
  std::shared_ptr<HardwareCq> take_cq();
  // Null unless the CQ exists and is not destroyed.
  std::shared_ptr<HardwareCq> live_cq(unsigned number) const;

  HardwareQp& take_qp(unsigned wq_type, bool wide, Qp& owner);
  HardwareQp& take_collective_qp(CollectiveIds& ids, std::uint32_t qpn, unsigned wq_type, bool wide,
                                 Qp& owner);
  // Which of hbl::wq_array has the QP's rings.
  unsigned wq_array_of(std::uint32_t qpn) const;
  void make_rings(HardwareQp& qp);
  // Of the arrays that have the QP's rings.
  std::uint64_t swqe_bytes(std::uint32_t qpn) const {
    return wqs_[wq_array_of(qpn)]->send.entry_bytes();
  }
  std::uint32_t max_entries(std::uint32_t qpn) const {
    return config_.wqs[wq_array_of(qpn)].max_num_of_wqes_in_wq;
  }
  void fit_back_pressure_to(std::uint32_t entries);
  // Frees it at once, or after the drain if it has reached RTS.
  void release(HardwareQp& qp);
  void free_qp(std::uint32_t number);
  const std::map<std::uint32_t, std::unique_ptr<HardwareQp>>& qps() const { return qps_; }

  // What a QP that asks for no tunnel gets.
  std::optional<unsigned> default_encap_id() const;

  std::bitset<formats::regs::kFifos> fifos;           // taken, by hardware number
  std::bitset<formats::regs::kFifos> doorbell_fifos;  // those of them that take doorbells
  std::bitset<formats::regs::kEncaps> encaps;         // taken
  bool has_congestion_queue = false;

 private:
  UserRegister user_register(std::uint64_t address) const;
  struct Wqs {
    Wqs(Board& board, AddressSpace& space, RangeAllocator& pool,
        const formats::abi::hbl::WqArray& shape, std::uint64_t swqe_bytes)
        : send(board, space, pool, shape, swqe_bytes),
          receive(board, space, pool, shape, formats::rwqe::kBytes) {}

    WqArray send;
    WqArray receive;
  };

  // The number of the QP that has an array's first place.
  std::uint32_t first_qpn(unsigned array) const;
  void write_wq_registers(unsigned array) const;

  GaudiDriver& device_;
  unsigned index_;
  unsigned asid_;
  PortConfig config_;
  std::array<std::unique_ptr<Wqs>, kWqArrays> wqs_;
  std::uint32_t smallest_ring_ = kMaxWqEntries;
  std::array<std::weak_ptr<HardwareCq>, formats::regs::kCqs> cqs_;
  IdPool qp_numbers_{facts().qp_numbers.of(index_).first};
  std::map<std::uint32_t, std::unique_ptr<HardwareQp>> qps_;
};

// The port's registers, with no context using it.
formats::regs::PortSetup idle_port_setup(const Board& board, unsigned index);

}  // namespace hblsim::kernel
