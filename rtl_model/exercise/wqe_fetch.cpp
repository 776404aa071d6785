#include <algorithm>
#include <unordered_map>
#include <vector>

#include "rtl_model/exercise/stimulus.h"

namespace hblsim::rtl {
namespace {

namespace swqe = formats::swqe;
using formats::Field;
using Entry = formats::Bytes<swqe::kWideBytes>;

constexpr unsigned kIndexBits = 22;

class FetchStimulus final : public Stimulus {
 public:
  using Stimulus::Stimulus;

  void while_idle() override {
    batches_.clear();
    params.wqe_fetch.prefetch_entries = static_cast<std::uint32_t>(
        random.one_in(24) ? random.pick({256, 1 + random.bits(8)}) : 1 + random.any_length(3));
    arrays_.send_stride = random.corner(32);
    first_qpn_ = word(24);
    arrays_.send_base =
        random.pick({random.bits(), random.base_that_carries(first_qpn_ * arrays_.send_stride)});
  }

  void send(Time at) override {
    const std::uint32_t prefetch = params.wqe_fetch.prefetch_entries;
    const std::uint32_t entries =
        gaudi2_ ? word(kIndexBits) + 1 : static_cast<std::uint32_t>(random.one_bit(kIndexBits + 1));
    const QueueFacts queue{qps.rules.ring(entries),
                           static_cast<std::uint8_t>(random.pick({0, 1, 1, 1, 1, 2, 2, 3})),
                           static_cast<std::uint8_t>(random.pick({random.bits(3), random.bits(5)})),
                           !random.one_in(3),
                           !random.one_in(4),
                           !gaudi2_ && random.one_in(8)};
    const std::uint64_t to_end = random.pick({1 + random.below(prefetch + 1), random.one_bit(23)});
    const auto index = static_cast<std::uint32_t>(
        random.pick({word(kIndexBits), queue.ring.modulus - to_end}) % queue.ring.modulus);
    const auto available = static_cast<std::uint32_t>(std::max<std::uint64_t>(
        random.pick({random.any_length(3), random.near(prefetch, 23), random.corner(23)}), 1));
    gaudi::FetchRequest request{random.one_in(2) ? first_qpn_ : word(24), word(10), queue, index,
                                available};
    request.done = [this](const std::vector<SendWork>& batch, Time) {
      for (const SendWork& work : batch)
        points.hit(work.error == QpError::kNone ? "good_entry" : "bad_entry");
    };

    const std::uint32_t count = queue.ring.run_length(index, available, prefetch);
    const std::uint64_t address = qps.rings.send_entry(request.qpn, queue, index);
    for (std::uint32_t i = 0; i < count; ++i) {
      const Entry entry = make_entry(queue, index + i);
      for (std::size_t half = 0; half < queue.send_entry_bytes(); half += swqe::kBytes) {
        std::copy_n(&entry[half], swqe::kBytes,
                    batches_[address + std::uint64_t{i} * queue.send_entry_bytes() + half].begin());
      }
    }

    const bool ends_ring = queue.ring.slot(index) + count == entries;
    points.add_address(arrays_.send_base, address - arrays_.send_base, 1);
    points.hit("highest_qpn", request.qpn == low_bits(24));
    points.hit("highest_asid", request.asid == low_bits(10));
    points.hit("largest_ring", ends_ring && entries == 1U << kIndexBits);
    points.hit("ring_end", count < std::min(available, prefetch));
    points.hit("prefetch_limit", count < available && !ends_ring);
    points.hit("longest_batch", count == 256 && queue.wide_entries);
    qps.seams.wqe_fetch.send(std::move(request), at);
  }

  void read(std::uint64_t address, std::span<std::uint8_t> into) override {
    for (std::size_t at = 0; at + swqe::kBytes <= into.size(); at += swqe::kBytes)
      std::ranges::copy(batches_[address + at], &into[at]);
  }

 private:
  std::uint32_t word(unsigned width) { return static_cast<std::uint32_t>(random.corner(width)); }

  // Mostly legal in each field, so that every check gets its turn to be the first that fails, and
  // sees its limit from both sides.
  Entry make_entry(const QueueFacts& queue, std::uint32_t index) {
    Entry entry;
    random.fill(entry);
    const auto set = [&](Field field, std::uint64_t value) { formats::set(entry, field, value); };
    const formats::reduction::Fields& reduction =
        gaudi2_ ? formats::gaudi2::swqe::kReductionFields : formats::gaudi3::swqe::kReductionFields;

    if (!random.one_in(16)) set({7, 23}, 0);
    if (gaudi2_) set(formats::gaudi2::swqe::kIndex, index);
    if (!gaudi2_) set({8, 8}, random.bits(8));
    if (!gaudi2_ && random.one_in(4)) set(formats::gaudi3::swqe::kDownConvert, random.bits(2));
    if (random.one_in(2)) {
      set(reduction.enable, 1);
      set(reduction.type, random.pick({random.bits(4), random.bits(4), 12, 13}));
      set(reduction.operation, random.bits(random.one_in(4) ? 3 : 2));
      set(reduction.rounding, random.bits(2));
    }
    const std::uint64_t opcode = random.pick({0, 2, 2, 2, 3, 4, 5, 5, 6, 6, 7, 8, random.bits(5)});
    const bool is_inline = random.one_in(opcode == 2 || opcode == 5 ? 2 : 8);
    set(swqe::kOpcode, opcode);
    set(swqe::kInline, is_inline ? 1 : 0);

    const std::uint64_t room = queue.send_entry_bytes() - swqe::kInlineOffset;
    std::uint64_t size = random.pick({random.any_length(30) & ~3U, random.any_length(30),
                                      random.corner(32), random.near(1 << 30, 32)});
    if (is_inline || opcode == formats::opcode::kWriteRendezvous) {
      size = random.pick({room, room, 16, 28, random.near(room, 32), random.near(28, 32), size});
    } else if (opcode == formats::opcode::kFetchAdd && !random.one_in(4)) {
      size = random.one_in(3) ? random.one_bit(32) : 0;
    }
    set(swqe::kSize, size);
    set(swqe::kStrideSize, random.pick({random.near(size, 32), random.below(size + 1),
                                        random.below(size + 1) & ~3U, random.corner(32)}));
    for (const Field address : {swqe::kLocalAddress, swqe::kRemoteAddress}) {
      if (!random.one_in(3)) set({address.lsb, 2}, 0);
    }
    if (random.one_in(6)) set({0, 32}, formats::get(entry, {0, 32}) ^ random.one_bit(32));
    return entry;
  }

  const bool gaudi2_ = params.chip->chip == Chip::kGaudi2;
  formats::regs::WqArrays& arrays_ = qps.rings.arrays;
  std::uint32_t first_qpn_ = 0;
  std::unordered_map<std::uint64_t, formats::Bytes<swqe::kBytes>> batches_;  // by address
};

}  // namespace

std::unique_ptr<Stimulus> wqe_fetch_stimulus(const Environment& environment) {
  return std::make_unique<FetchStimulus>(environment);
}

}  // namespace hblsim::rtl
