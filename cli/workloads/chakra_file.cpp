#include "cli/workloads/chakra_file.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <stdexcept>

#include "cli/workloads/readers.h"

namespace hblsim::cli::chakra {
namespace {

using protozero::pbf_reader;

constexpr std::uint32_t number(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t bytes(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

std::string read_unzipped(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw std::invalid_argument(std::strerror(errno));
  std::string all;
  std::array<char, 1 << 16> block;
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    all.append(block.data(), count);
    if (all.size() > kMaxWorkloadBytes)
      throw std::invalid_argument("it is larger than the limit of 1024 MiB");
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error == Z_ERRNO) throw std::invalid_argument(std::strerror(errno));
  if (error != Z_OK) throw std::invalid_argument("its gzip data is damaged or cut short");
  return all;
}

void read_attribute(pbf_reader message, Node& node) {
  std::string name;
  std::optional<std::uint64_t> value;
  std::string text;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1):
        name = message.get_string();
        break;
      case number(7):   // int32
      case number(9):   // int64
      case number(11):  // uint32
      case number(13):  // uint64
      case number(27):  // bool
        value = message.get_uint64();
        break;
      case number(15):
      case number(17):
        value = message.get_sint64();
        break;
      case bytes(29):
        text = message.get_string();
        break;
      default:
        message.skip();
    }
  }
  if (name == "pg_name") node.group = value ? std::to_string(*value) : text;
  if (!value) return;
  if (name == "is_cpu_op") node.on_cpu = *value != 0;
  if (name == "stream") node.stream = static_cast<std::int64_t>(*value);
  if (name == "tid") node.thread = static_cast<std::int64_t>(*value);
  if (name == "comm_type") node.comm_type = value;
  if (name == "comm_size") node.bytes = *value;
  if (name == "comm_src") node.source = value;
  if (name == "comm_dst") node.destination = value;
  if (name == "comm_tag") node.tag = *value;
}

Node read_node(pbf_reader message) {
  Node node;
  while (message.next()) {
    std::vector<std::uint64_t>& ids =
        message.tag() == 4 ? node.control_dependencies : node.data_dependencies;
    switch (message.tag_and_type()) {
      case number(1):
        node.id = message.get_uint64();
        break;
      case bytes(2):
        node.name = message.get_string();
        break;
      case number(3):
        node.type = message.get_uint64();
        break;
      case number(4):
      case number(5):
        ids.push_back(message.get_uint64());
        break;
      case bytes(4):
      case bytes(5):
        for (const std::uint64_t id : message.get_packed_uint64()) ids.push_back(id);
        break;
      case number(7):
        node.duration_us = message.get_uint64();
        break;
      case bytes(10):
        read_attribute(message.get_message(), node);
        break;
      default:
        message.skip();
    }
  }
  if (node.name.empty()) node.name = fmt::format("node {}", node.id);
  return node;
}

// A node has a number where the metadata has a version, and its type.
void check_metadata(pbf_reader message) {
  for (; message.next(); message.skip()) {
    if (message.tag_and_type() == number(1) || message.tag_and_type() == number(3))
      throw std::invalid_argument("it starts with a node, where a trace has its metadata");
  }
}

}  // namespace

std::vector<Node> read_nodes(const std::filesystem::path& path) {
  const std::string all = read_unzipped(path);
  const char* const end = all.data() + all.size();
  std::vector<Node> nodes;
  for (const char* at = all.data(); at != end;) {
    const std::ptrdiff_t offset = at - all.data();
    try {
      const std::uint64_t length = protozero::decode_varint(&at, end);
      if (length > static_cast<std::uint64_t>(end - at)) throw protozero::end_of_buffer_exception();
      const pbf_reader message(at, length);
      at += length;
      offset == 0 ? check_metadata(message) : nodes.push_back(read_node(message));
    } catch (const protozero::exception& error) {
      throw std::invalid_argument(fmt::format(
          "it is cut short, or is not a Chakra trace in protobuf: {} in the message at byte {}",
          error.what(), offset));
    }
  }
  if (nodes.empty()) throw std::invalid_argument("it has no nodes");
  std::ranges::sort(nodes, {}, &Node::id);
  if (const auto twin = std::ranges::adjacent_find(nodes, {}, &Node::id); twin != nodes.end())
    throw std::invalid_argument(fmt::format("two nodes have the ID {}", twin->id));
  return nodes;
}

}  // namespace hblsim::cli::chakra
