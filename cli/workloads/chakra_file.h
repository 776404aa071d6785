// One rank's file of a Chakra trace: the fields that a run needs, and no others.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hblsim::cli::chakra {

enum class NodeType : std::uint8_t {
  kMetadata = 1,
  kLoad,
  kStore,
  kCompute,
  kSend,
  kReceive,
  kCollective,
};

enum class CommType : std::uint8_t {
  kAllReduce,
  kReduce,
  kAllGather,
  kGather,
  kScatter,
  kBroadcast,
  kAllToAll,
  kReduceScatter,
  kReduceScatterBlock,
  kBarrier,
};

struct Node {
  std::uint64_t id = 0;
  std::string name;
  std::uint64_t type = 0;
  std::vector<std::uint64_t> control_dependencies;
  std::vector<std::uint64_t> data_dependencies;
  std::uint64_t duration_us = 0;

  // Attributes.
  bool on_cpu = false;
  std::optional<std::int64_t> stream;
  std::int64_t thread = 0;
  std::optional<std::uint64_t> comm_type;
  std::uint64_t bytes = 0;
  std::optional<std::uint64_t> source;
  std::optional<std::uint64_t> destination;
  std::uint64_t tag = 0;
  std::string group;
};

// In the order of their IDs. The file may be gzipped. Throws std::invalid_argument.
std::vector<Node> read_nodes(const std::filesystem::path& path);

}  // namespace hblsim::cli::chakra
