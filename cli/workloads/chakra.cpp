// Joins the ranks of a Chakra trace into one graph.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "cli/messages.h"
#include "cli/pattern.h"
#include "cli/workloads/chakra_file.h"
#include "cli/workloads/readers.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;
using chakra::CommType;
using chakra::Node;
using chakra::NodeType;
using collectives::Kind;
using workload::Edge;
using workload::Id;
using workload::Operation;
using Type = Operation::Type;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

std::string describe(const Node& node) {
  return fmt::format("node {} ('{}')", node.id, workload::printable(node.name));
}

// A file's nodes, and the edges between their places in that list.
struct Trace {
  explicit Trace(const fs::path& path) : nodes(chakra::read_nodes(path)) {
    std::vector<Edge> control;
    bool control_leaves_file = false;
    for (Id node = 0; node < nodes.size(); ++node) {
      for (const std::uint64_t id : nodes[node].data_dependencies) {
        if (!link(id, node, edges))
          refuse("{} depends on node {}, which is not in the file", describe(nodes[node]), id);
      }
      for (const std::uint64_t id : nodes[node].control_dependencies) {
        control_leaves_file |= !link(id, node, control);
      }
    }
    const std::size_t data_edges = edges.size();
    edges.insert(edges.end(), control.begin(), control.end());
    // PyTorch's converter puts a node's caller there, and numbers the nodes anew.
    control_dropped =
        control_leaves_file && !workload::Dependencies(nodes.size(), edges).find_cycle().empty();
    if (control_dropped) edges.resize(data_edges);
  }

  bool link(std::uint64_t id, Id follower, std::vector<Edge>& list) const {
    const auto found = std::ranges::lower_bound(nodes, id, {}, &Node::id);
    if (found == nodes.end() || found->id != id) return false;
    list.emplace_back(found - nodes.begin(), follower);
    return true;
  }

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  bool control_dropped = false;
  std::vector<Id> names;  // by node
};

class Builder {
 public:
  Builder(unsigned ranks, bool one_file) : graph_(ranks), one_file_(one_file) {}

  void add_rank(unsigned rank, Trace& trace) {
    for (std::size_t i = trace.names.size(); i < trace.nodes.size(); ++i) {
      trace.names.push_back(graph_.add_name(trace.nodes[i].name));
    }
    std::vector<Span> spans;
    for (std::size_t i = 0; i < trace.nodes.size(); ++i) {
      const Node& node = trace.nodes[i];
      try {
        spans.push_back(add(node, {.name = trace.names[i], .rank = rank}));
      } catch (const std::invalid_argument& error) {
        refuse("{}: {}", describe(node), error.what());
      }
    }
    for (const auto& [first, second] : trace.edges) {
      graph_.edges.emplace_back(spans[first].last, spans[second].first);
    }
    control_dropped_ |= trace.control_dropped;
  }

  workload::Graph finish() {
    for (const auto& [ends, channel] : channels_) match(ends, channel);
    for (const auto& [name, group] : groups_) place(name, group);
    if (control_dropped_)
      note(
          "the trace's control dependencies are callers, not an order; only its data dependencies "
          "count");
    if (one_file_ && groups_.size() > 1)
      note(
          "one rank's file does not say who is in its process groups; each is taken to be all "
          "ranks");
    if (has_compute_ && !has_durations_)
      note("no compute node of the trace has a duration, so computing takes no time");
    return std::move(graph_);
  }

 private:
  // A node's operations: what it waits for goes into the first, and its followers wait for the
  // last.
  struct Span {
    Id first;
    Id last;
  };
  struct Call {
    CommType type;
    Span span;
  };
  // The nth collective of each member is the same one.
  struct Group {
    std::vector<Call> calls;
    std::map<unsigned, std::size_t> calls_by_rank;
  };
  // So are the nth send and the nth receive.
  struct Channel {
    std::vector<Id> sends;
    std::vector<Id> receives;
  };
  using Ends = std::tuple<unsigned, unsigned, std::uint64_t>;  // source, destination and tag

  Span add(const Node& node, Operation operation) {
    if (node.type - 1 >= static_cast<std::uint64_t>(NodeType::kCollective))
      refuse("its type is {}, and only 1 to 7 are known", node.type);
    auto type = static_cast<NodeType>(node.type);
    // The CPU only asks for a transfer, which has a node of its own.
    if (node.on_cpu && !node.comm_type && !node.source && !node.destination &&
        type != NodeType::kMetadata) {
      type = NodeType::kCompute;
    }
    if (type >= NodeType::kSend) operation.bytes = std::max<std::uint64_t>(node.bytes, 1);
    if (type == NodeType::kCollective) return add_call(node, operation);
    if (type >= NodeType::kSend) {
      const Id id = add_message(node, operation, type == NodeType::kSend);
      return {id, id};
    }
    if (type != NodeType::kMetadata) {
      constexpr std::uint64_t kLongestUs = 3'600'000'000;
      if (node.duration_us > kLongestUs) refuse("it lasts longer than the limit, an hour");
      operation.type = Type::kCompute;
      operation.on_host = node.on_cpu;
      operation.lane =
          graph_.lane_of(operation.rank, node.on_cpu, node.stream.value_or(node.thread));
      operation.duration = std::chrono::microseconds(node.duration_us);
      has_compute_ = true;
      has_durations_ |= node.duration_us != 0;
    }
    const Id id = graph_.add(operation);
    return {id, id};
  }

  Id add_message(const Node& node, Operation operation, bool sends) {
    if (one_file_)
      refuse("it names a peer, so each rank needs a file of its own: give their prefix");
    const std::optional<std::uint64_t> peer = sends ? node.destination : node.source;
    if (!peer) refuse("it has no {}", sends ? "comm_dst" : "comm_src");
    if (*peer >= graph_.ranks) {
      refuse("its peer, rank {}, is missing: the trace has ranks 0 to {}",
             static_cast<std::int64_t>(*peer), graph_.ranks - 1);
    }
    const unsigned self = operation.rank;
    const auto other = operation.destination = static_cast<unsigned>(*peer);
    if (sends && other != self) operation.type = Type::kFlow;
    const Id id = graph_.add(operation);
    (sends ? channels_[{self, other, node.tag}].sends : channels_[{other, self, node.tag}].receives)
        .push_back(id);
    return id;
  }

  Span add_call(const Node& node, const Operation& operation) {
    if (!node.comm_type) refuse("it has no comm_type");
    if (*node.comm_type > static_cast<std::uint64_t>(CommType::kBarrier))
      refuse("its comm_type is {}, and only 0 to 9 are known", *node.comm_type);
    if (operation.bytes > workload::kMaxBytes) refuse("its comm_size is over the limit, 1024 GiB");
    const auto type = static_cast<CommType>(*node.comm_type);
    Group& group = groups_[node.group];
    const std::size_t index = group.calls_by_rank[operation.rank]++;
    if (index == group.calls.size()) {
      const Id first = graph_.add(operation);
      group.calls.push_back({type, {first, graph_.add({.name = operation.name})}});
    }
    const Call& call = group.calls[index];
    Operation& shared = graph_.operations[call.span.first];
    if (call.type != type) {
      refuse("it is collective {} of its group, which on rank {} is {}, with another comm_type",
             index + 1, shared.rank, graph_.describe(call.span.first));
    }
    shared.bytes = std::max(shared.bytes, operation.bytes);
    return call.span;
  }

  void match(const Ends& ends, const Channel& channel) {
    const auto [source, destination, tag] = ends;
    const std::size_t pairs = std::min(channel.sends.size(), channel.receives.size());
    if (channel.sends.size() > pairs) {
      refuse("rank {}'s send {} has no matching receive on rank {}, with tag {}", source,
             graph_.describe(channel.sends[pairs]), destination, tag);
    }
    if (channel.receives.size() > pairs) {
      refuse("rank {}'s receive {} has no matching send on rank {}, with tag {}", destination,
             graph_.describe(channel.receives[pairs]), source, tag);
    }
    for (std::size_t i = 0; i < pairs; ++i) {
      graph_.edges.emplace_back(channel.sends[i], channel.receives[i]);
    }
  }

  void place(const std::string& name, const Group& group) {
    std::vector<unsigned> members;
    for (unsigned rank = 0; rank < graph_.ranks; ++rank) {
      const auto found = group.calls_by_rank.find(rank);
      const std::size_t calls = found == group.calls_by_rank.end() ? 0 : found->second;
      if (calls == 0 && !name.empty()) continue;
      if (calls < group.calls.size()) {
        const Id lacking = group.calls[calls].span.first;
        refuse("rank {} is missing from the collective {}, which rank {} calls", rank,
               graph_.describe(lacking), graph_.operations[lacking].rank);
      }
      members.push_back(rank);
    }
    for (const Call& call : group.calls) {
      graph_.edges.emplace_back(call.span.first, call.span.last);
      if (members.size() > 1) lower(call, members);
    }
  }

  // A trace names no root, so it is the lowest rank.
  void lower(const Call& call, const std::vector<unsigned>& members) {
    Operation& operation = graph_.operations[call.span.first];
    const unsigned root = operation.rank = members.front();
    const auto run_as = [&](Kind kind) {
      operation.type = Type::kCollective;
      operation.kind = kind;
      operation.lane = graph_.lane_of(members);
    };
    const std::uint64_t part = (operation.bytes + members.size() - 1) / members.size();
    const auto then_flows = [&](bool to_root, std::uint64_t bytes) {
      const Id name = operation.name;
      for (const unsigned rank : std::span(members).subspan(1)) {
        const Id id = graph_.add({.type = Type::kFlow,
                                  .name = name,
                                  .rank = to_root ? rank : root,
                                  .destination = to_root ? root : rank,
                                  .bytes = bytes});
        graph_.edges.insert(graph_.edges.end(), {{call.span.first, id}, {id, call.span.last}});
      }
    };
    switch (call.type) {
      case CommType::kBarrier:
      case CommType::kAllReduce:
        return run_as(Kind::kAllReduce);
      case CommType::kAllGather:
        return run_as(Kind::kAllGather);
      case CommType::kBroadcast:
        return run_as(Kind::kBroadcast);
      case CommType::kAllToAll:
        return run_as(Kind::kAllToAll);
      case CommType::kReduceScatter:
      case CommType::kReduceScatterBlock:
        return run_as(Kind::kReduceScatter);
      case CommType::kReduce:
        run_as(Kind::kReduceScatter);
        return then_flows(true, part);
      case CommType::kGather:
        return then_flows(true, operation.bytes);
      case CommType::kScatter:
        return then_flows(false, part);
    }
  }

  workload::Graph graph_;
  bool one_file_;
  std::map<std::string, Group> groups_;
  std::map<Ends, Channel> channels_;
  bool control_dropped_ = false;
  bool has_compute_ = false;
  bool has_durations_ = false;
};

}  // namespace

bool is_chakra_file(const fs::path& path) {
  const std::string name = lower_case(path.filename().string());
  return name.ends_with(".et") || name.ends_with(".et.gz");
}

std::vector<fs::path> find_chakra_files(const fs::path& prefix) {
  static const Pattern suffix(R"(^\.(0|[1-9][0-9]{0,8})\.et(\.gz)?$)");
  std::string stem = prefix.filename().string();
  if (stem.ends_with('.')) stem.pop_back();  // as a shell completes it
  std::map<std::uint64_t, fs::path> by_rank;
  std::error_code ignored;
  for (const auto& entry :
       fs::directory_iterator(prefix.has_parent_path() ? prefix.parent_path() : ".", ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(stem)) continue;
    const std::vector<std::string> parts = suffix.match(name.substr(stem.size()));
    if (parts.empty()) continue;
    const auto [found, fresh] = by_rank.try_emplace(parse_whole(parts[0]), entry.path());
    if (!fresh) {
      refuse("rank {} has two files, {} and {}", found->first, found->second.string(),
             entry.path().string());
    }
  }
  if (by_rank.empty())
    refuse("{0} is not a file, and there is no Chakra trace {0}.0.et either", prefix.string());
  std::vector<fs::path> files;
  for (const auto& [rank, path] : by_rank) {
    if (rank != files.size()) {
      refuse("rank {0} is missing: there is {1}, but no {2}.{0}.et", files.size(), path.string(),
             stem);
    }
    files.push_back(path);
  }
  return files;
}

workload::Graph read_chakra(const std::vector<fs::path>& files, unsigned ranks) {
  const bool one_file = files.size() == 1;
  Builder builder(ranks, one_file);
  std::optional<Trace> trace;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    const fs::path& file = files[one_file ? 0 : rank];
    blame(file.string(), [&] {
      if (!one_file || !trace) trace.emplace(file);
      builder.add_rank(rank, *trace);
    });
  }
  return builder.finish();
}

}  // namespace hblsim::cli
