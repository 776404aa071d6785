// Work as software thinks of it, and its encoding for each chip.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/wqe.h"
#include "sim/config/chip.h"
#include "sim/core/packet.h"

namespace hblsim::bench {

struct WorkRequest {
  unsigned opcode = formats::opcode::kWrite;
  // As in the SWQE. For a write rendezvous `remote` is the poster's own buffer; for a read, `local`
  // is the source on the peer and `remote` the poster's destination.
  std::uint64_t local = 0;
  std::uint64_t remote = 0;
  std::uint32_t size = 0;
  std::vector<std::uint8_t> inline_data;
  StrideShape stride{};
  std::optional<Reduction> reduction;
  formats::reduction::DownConvert down_convert{};
  bool ack_request = false;

  bool cqe = true;
  std::uint32_t local_tag = 0;
  bool remote_cqe = false;
  std::uint32_t remote_tag = 0;
  // Sync objects of manager 1 to add one to.
  std::optional<unsigned> local_sync;
  std::optional<unsigned> remote_sync;
};

struct Entries {
  formats::Bytes<formats::swqe::kWideBytes> send{};
  formats::Bytes<formats::rwqe::kBytes> receive{};
};

// `rendezvous_number` counts the rendezvous requests that the QP has posted before.
Entries encode(Chip chip, const WorkRequest& request, std::uint32_t slot,
               std::uint32_t rendezvous_number = 0);

// The register offset of the sync object that WorkRequest calls `id`.
std::uint32_t sync_object_address(Chip chip, unsigned id);

}  // namespace hblsim::bench
