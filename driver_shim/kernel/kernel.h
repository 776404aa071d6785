// The fake kernel: the uverbs core, the hbl and accel drivers, and their sysfs trees.
#pragma once

#include <filesystem>
#include <memory>

#include "driver_shim/kernel/faults.h"
#include "driver_shim/kernel/params.h"
#include "driver_shim/kernel/syscalls.h"
#include "sim/config/card_params.h"
#include "sim/config/site.h"
#include "sim/probes/log.h"

namespace hblsim {
class Card;
class Probe;
struct Topology;
}  // namespace hblsim

namespace hblsim::kernel {

// Build it during elaboration, add the cards, wire their ports, then call boot(). It must outlive
// the files that it opens.
class Kernel : public System {
 public:
  // `chip`, `params` and `log` must outlive the kernel. `stand_ins` is an empty directory for
  // the FileTree, which the caller makes and removes.
  Kernel(const ChipFacts& chip, const Params& params, Log& log,
         const std::filesystem::path& stand_ins);
  ~Kernel() override;

  // Binds all three of the card's sockets. Cards are numbered from 0, in the order of adding.
  void add_card(const Site& site, Card& card);

  // What a board's firmware would tell the drivers.
  void describe_cards(const CardParams& params);

  // Add it to the cards' probes, or mistakes in work queues and CQs go unnoticed.
  Probe& checker();

  void add_fault(CallFault fault);
  const CallRecord& calls() const;

  // Loads the drivers: programs the cards and writes the tree. Call it once, after the cables are
  // plugged in and before any program starts. It ends elaboration, by running simulate(Time{0}),
  // so every SystemC module must exist by then.
  void boot(const Topology& topology);

  const FileTree& tree() const override;
  void refresh(std::string_view path) override;
  int open(Process& caller, std::string_view path, int flags,
           std::shared_ptr<File>& result) override;
  std::vector<std::uint8_t> ask_rdma_netlink(std::span<const std::uint8_t> request) override;
  int memory_fd() const override;
  void store(std::uint64_t address, std::span<const std::uint8_t> from, Time at) override;
  void load(std::uint64_t address, std::span<std::uint8_t> into) override;
  void begin_dma_batch(Time until) override;
  void end_dma_batch() override;
  void before_remap(Process& caller, const Remap& remap) override;
  void after_remap(Process& caller, const Remap& remap) override;
  void mapped(Process& caller, std::uint64_t address) override;
  void unmapped(Process& caller, std::uint64_t address, std::uint64_t bytes,
                bool was_mapped) override;
  void inspect_store(Process& caller, const CallStack& stack, std::uint64_t address,
                     std::span<const std::uint8_t> from) override;
  void ended(Process& process, bool by_signal) override;
  Time drain_time() const override;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace hblsim::kernel
