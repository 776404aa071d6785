#include "rtl_model/exercise/points.h"

#include <fmt/core.h>

#include "rtl_model/instance.h"
#include "rtl_model/random.h"

namespace hblsim::rtl {
namespace {

struct Row {
  std::string_view block;  // empty for all
  std::string_view name;
  std::string_view meaning;
};

// clang-format off
constexpr Row kRows[] = {
  {"", "carry", "address sums that carry into every bit, in one case"},
  {"", "reset_at_work", "a reset while requests are under way"},
  {"qp_context", "highest_qpn", "the highest QP number that a table can have"},
  {"qp_context", "last_in_table", "the last QP of the table"},
  {"qp_context", "first_beyond_table", "the first QP number beyond it"},
  {"qp_context", "many_qps", "a context is used again after more than 256 others"},
  {"qp_context", "doorbell_taken", "a good doorbell"},
  {"qp_context", "doorbell_refused", "a bad one"},
  {"qp_context", "doorbell_at_last_index", "a doorbell that names the ring's last index"},
  {"qp_context", "doorbell_past_last_index", "one that names the next"},
  {"qp_context", "largest_ring", "a doorbell for a ring of 2^22 entries"},
  {"wqe_fetch", "highest_qpn", "QP 2^24 - 1"},
  {"wqe_fetch", "highest_asid", "ASID 1023"},
  {"wqe_fetch", "largest_ring", "a batch that ends a ring of 2^22 entries"},
  {"wqe_fetch", "ring_end", "a batch that the end of the ring cuts short"},
  {"wqe_fetch", "prefetch_limit", "one that prefetch_i cuts short"},
  {"wqe_fetch", "longest_batch", "one of 256 wide entries"},
  {"wqe_fetch", "good_entry", "an entry that passes every check"},
  {"wqe_fetch", "bad_entry", "one that does not"},
  {"mmu", "highest_asid", "ASID 1023"},
  {"mmu", "highest_page", "the last page below 2^64"},
  {"mmu", "device_edges", "an address within a byte of either end of the device's range"},
  {"mmu", "small_page", "a small host page"},
  {"mmu", "huge_page", "a huge one"},
  {"mmu", "pages_64k", "a host page of 64 KiB"},
  {"mmu", "device_page", "a device page"},
  {"mmu", "no_root", "an ASID with no tables"},
  {"mmu", "bad_entry", "a walk that ends at an absent or misplaced entry"},
  {"mmu", "read_only_write", "a write to a read-only page"},
  {"mmu", "invalidate_first_byte", "a range that ends with the first byte of a page in use"},
  {"mmu", "invalidate_last_byte", "one that starts with its last byte"},
  {"mmu", "invalidate_lines", "an empty range"},
  {"mmu", "remapped", "a page in use moves to another frame"},
  {"cq_writer", "highest_cq", "a CQE for CQ 31"},
  {"cq_writer", "smallest_ring", "a CQE in a ring of one entry"},
  {"cq_writer", "largest_ring", "a CQE in a ring of 2^30 entries"},
  {"cq_writer", "last_free_slot", "a CQE that fills its ring"},
  {"cq_writer", "full", "a CQE for a full ring"},
  {"cq_writer", "consumer_ahead", "a CQE while the consumer index is past the producer's"},
  {"cq_writer", "disabled", "a CQE for a disabled ring"},
  {"cq_writer", "index_past_16_bits", "the producer index counts from 0 to 2^16"},
  {"cq_writer", "index_wrap", "it wraps at 2^32, which needs the port first_index_i"},
};

// Bits that the contract holds at 0, or leaves to the design.
struct Exempt {
  std::string_view block;
  std::string_view port;
  std::uint64_t bits;  // of the lowest 64
  std::optional<Chip> only_on = {};
};

constexpr std::uint64_t kAll = ~std::uint64_t{0};
constexpr Exempt kExempt[] = {
  {"", "clk_i", kAll},
  {"", "busy_o", kAll},
  {"", "gaudi3_i", kAll},
  {"wqe_fetch", "req_plain_i", kAll, Chip::kGaudi2},
  {"wqe_fetch", "work_fetch_add_o", kAll, Chip::kGaudi2},
  {"wqe_fetch", "work_convert_o", kAll, Chip::kGaudi2},
  {"wqe_fetch", "work_down_convert_o", kAll, Chip::kGaudi2},
  {"wqe_fetch", "work_peer_entry_o", kAll, Chip::kGaudi2},
  {"mmu", "rsp_bytes_o", 0xE000'0000, Chip::kGaudi3},
  {"qp_context", "requester_rsp_syndrome_o", kAll},  // the test plan has each syndrome
  {"wqe_fetch", "work_syndrome_o", kAll},
  {"wqe_fetch", "work_inline_offset_o", ~std::uint64_t{16}},
  {"wqe_fetch", "read_bytes_o", kAll},
  {"mmu", "req_host_root_i", 0xFFF},
  {"mmu", "req_device_root_i", 0xFFF},
  {"mmu", "read_address_o", 0x7F},
  {"mmu", "rsp_bytes_o", 0xC000'0000},
  {"mmu", "rsp_hit_o", kAll},
  {"cq_writer", "req_entries_i", 0x8000'0000},
  {"cq_writer", "write_bytes_o", kAll},
};
// clang-format on

constexpr std::string_view kToggle = ".toggle.";

std::uint64_t exempt_bits(std::string_view block, Chip chip, const Pin& pin) {
  // A block may be always ready.
  if (pin.name.ends_with("_ready_o")) return kAll;
  for (const Exempt& row : kExempt) {
    if (row.only_on.value_or(chip) != chip) continue;
    if ((row.block.empty() || row.block == block) && row.port == pin.name) return row.bits;
  }
  return 0;
}

}  // namespace

std::string meaning_of_point(std::string_view point) {
  if (point.find(kToggle) != std::string_view::npos)
    return "each bit of the port is both 0 and 1 while it counts, in one case";
  for (const Row& row : kRows) {
    if (point.ends_with(fmt::format("{}.{}", row.block, row.name))) return std::string(row.meaning);
  }
  return {};
}

Points::Points(std::string_view block) : block_(block) {
  for (const Row& row : kRows) {
    if (row.block.empty() || row.block == block) hits_[row.name] = 0;
  }
}

void Points::add_address(std::uint64_t base, std::uint64_t offset, unsigned lowest_bit) {
  carries_ |= ((base + offset) ^ base ^ offset) | low_bits(lowest_bit);
  hits_.at("carry") = carries_ == kAll ? 1 : 0;
}

Hits Points::all(Instance& instance, Chip chip) const {
  Hits named;
  for (const auto& point : hits_)
    named[fmt::format("{}{}.{}", kPointPrefix, block_, point.first)] = point.second;
  for (const Pin& pin : instance.pins()) {
    const std::uint64_t exempt = exempt_bits(block_, chip, pin);
    if (exempt == kAll) continue;
    bool toggled = true;
    for (unsigned bit = 0; bit < pin.width; ++bit)
      toggled = toggled && (pin.toggled(bit) || (bit < 64 && (exempt >> bit & 1) != 0));
    named[fmt::format("{}{}{}{}", kPointPrefix, block_, kToggle, pin.name)] = toggled ? 1 : 0;
  }
  return named;
}

}  // namespace hblsim::rtl
