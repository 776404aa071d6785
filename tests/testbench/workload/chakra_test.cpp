#include <map>
#include <protozero/pbf_writer.hpp>

#include "tests/testbench/workload/support.h"

namespace hblsim::test {
namespace {

enum : std::uint8_t { kCompute = 4, kSend, kReceive, kCollective };

struct Node {
  std::uint64_t id;
  std::string name;
  int type;
  std::vector<std::uint64_t> data{};
  std::map<std::string, std::int64_t> attributes{};
  std::uint64_t duration_us = 0;
  std::vector<std::uint64_t> control{};
  std::string group{};
};
using Nodes = std::vector<Node>;

Node compute(std::uint64_t id, std::uint64_t us, const std::vector<std::uint64_t>& data = {}) {
  return {id, "compute" + std::to_string(id), kCompute, data, {}, us};
}

Node collective(std::uint64_t id, int type, const std::vector<std::uint64_t>& data = {},
                const std::string& group = "") {
  return {.id = id,
          .name = "call" + std::to_string(id),
          .type = kCollective,
          .data = data,
          .attributes = {{"comm_type", type}, {"comm_size", 1 << 16}},
          .group = group};
}

std::string encode(const Node& node) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  if (node.id != 0) message.add_uint64(1, node.id);
  message.add_string(2, node.name);
  message.add_enum(3, node.type);
  message.add_packed_uint64(4, node.control.begin(), node.control.end());
  message.add_packed_uint64(5, node.data.begin(), node.data.end());
  message.add_uint64(7, node.duration_us);
  for (const auto& [name, value] : node.attributes) {
    protozero::pbf_writer attribute(message, 10);
    attribute.add_string(1, name);
    attribute.add_int64(name == "is_cpu_op" ? 27 : 9, value);
  }
  if (!node.group.empty()) {
    protozero::pbf_writer attribute(message, 10);
    attribute.add_string(1, "pg_name");
    attribute.add_string(29, node.group);
  }
  return bytes;
}

class Chakra : public testing::Test {
 protected:
  // Returns the prefix.
  std::string write(const std::vector<Nodes>& ranks) {
    const std::string prefix = "job" + std::to_string(traces_++);
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      std::string file(1, '\0');  // metadata with no field
      for (const Node& node : ranks[rank]) {
        const std::string bytes = encode(node);
        protozero::add_varint_to_buffer(&file, bytes.size());
        file += bytes;
      }
      scratch.write(prefix + '.' + std::to_string(rank) + ".et", file);
    }
    return scratch / prefix;
  }

  Scratch scratch;

 private:
  int traces_ = 0;
};

TEST_F(Chakra, OneRanksGzippedFileRunsOnAllRanks) {
  // The CPU's call is no transfer, and its time hides none.
  const Node call{2, "c10d::allreduce_", kCollective, {0}, {{"is_cpu_op", 1}}, 3};
  const Node busy{5, "python", kCompute, {2}, {{"is_cpu_op", 1}}, 2};
  const std::string file =
      write({{compute(4, 7, {3}), compute(0, 10), call, collective(3, 0, {2}), busy}}) + ".0.et";
  ASSERT_EQ(run("gzip " + file).status, 0);
  for (const int ranks : {8, 24}) {
    const Simulation result =
        simulate_cleanly("--servers " + std::to_string(ranks / 8) + " --workload " + file + ".gz");
    const double time_ns = of_flow(result, "call3", "time_ns");
    EXPECT_EQ(result.total("payload_bytes"), 2 * (ranks - 1) << 16);
    EXPECT_EQ(of_flow(result, "call3", "arrival_ns"), 13'000);
    EXPECT_NEAR(result.total("step_time_ns"), 20'000 + time_ns, 0.01);
    EXPECT_NEAR(result.total("exposed_communication_ns"), time_ns, 0.01);
  }
}

TEST_F(Chakra, AReceiveWaitsForItsSendAndACollectiveForItsGroup) {
  const Node send{
      1, "activations", kSend, {0}, {{"comm_dst", 1}, {"comm_size", 4096}, {"comm_tag", 7}}};
  const Node receive{
      0, "wait", kReceive, {}, {{"comm_src", 0}, {"comm_size", 4096}, {"comm_tag", 7}}};
  const Simulation result = simulate_cleanly(
      "--workload " + write({{compute(0, 10), send},
                             {receive, compute(1, 20, {0}), collective(2, 2, {1}, "pair")},
                             {collective(9, 2, {}, "pair")}}));
  EXPECT_EQ(of_flow(result, "activations", "arrival_ns"), 10'000);
  EXPECT_NEAR(of_flow(result, "call2", "arrival_ns"),
              30'000 + of_flow(result, "activations", "time_ns"), 0.01);
  EXPECT_EQ(of_flow(result, "call2", "ranks"), 2);
  EXPECT_EQ(result.total("payload_bytes"), 4096 + (2 << 16));
}

TEST_F(Chakra, EachCommTypeMovesItsBytes) {
  // In quarters of comm_size, on four ranks.
  const std::vector<int> quarters{24, 12 + 3, 48, 12, 3, 12, 12, 12, 12};
  for (int type = 0; type < std::ssize(quarters); ++type) {
    const Simulation result =
        simulate_cleanly("-n 4 --workload " + write({{collective(0, type)}}) + ".0.et");
    EXPECT_EQ(result.total("payload_bytes"), quarters[type] << 14) << type;
  }
}

TEST_F(Chakra, ControlDependenciesCountUnlessTheyAreCallers) {
  Node first = compute(1, 10);
  Node second = compute(2, 5);
  second.attributes["stream"] = 1;
  second.control = {1, 99};
  const auto play = [&] {
    return simulate_cleanly("--workload " + write({{first, second}}) + ".0.et");
  };
  EXPECT_EQ(play().total("step_time_ns"), 15'000);
  first.control = {2};
  const Simulation callers = play();
  EXPECT_EQ(callers.total("step_time_ns"), 10'000);
  EXPECT_CONTAINS(callers.err, "only its data dependencies count");
  second.control = {1};
  expect_refusal(write({{first, second}}), "a cycle: 'compute1' waits for 'compute2'");
}

TEST_F(Chakra, NamesWhatIsWrong) {
  const Nodes idle{compute(0, 1)};
  const Nodes sum{collective(0, 0)};
  const Node send{0, "out", kSend, {}, {{"comm_dst", 1}}};
  const Node receive{0, "in", kReceive, {}, {{"comm_src", 0}}};
  expect_refusal(write({{send}, idle}), "rank 0's send 'out' has no matching receive on rank 1");
  expect_refusal(write({idle, {receive}}), "rank 1's receive 'in' has no matching send on rank 0");
  expect_refusal(write({{{0, "out", kSend, {}, {{"comm_dst", 2}}}}, idle}), "rank 2, is missing");
  expect_refusal(write({{send}}) + ".0.et", "each rank needs a file of its own");
  expect_refusal(write({sum, idle}), "rank 1 is missing from the collective 'call0'");
  expect_refusal(write({sum, {collective(0, 2)}}), "with another comm_type");
  expect_refusal(write({{collective(0, 0, {}, "a"), collective(1, 0, {0}, "b")},
                        {collective(0, 0, {}, "b"), collective(1, 0, {0}, "a")}}),
                 "a cycle: 'call0' waits for 'call1'");
  expect_refusal(write({{compute(0, 1, {5})}}), "depends on node 5, which is not in the file");
  expect_refusal(write({{compute(3, 1), compute(3, 1)}}), "two nodes have the ID 3");
  expect_refusal(scratch / "nothing", "there is no Chakra trace");
  expect_refusal(scratch.write("text.et", "{\"nodes\": []}"), "is not a Chakra trace");

  const std::string prefix = write({sum, sum, sum});
  expect_refusal(prefix + " -n 4", "rank 3 is missing");
  ASSERT_EQ(run("truncate -s -3 " + prefix + ".2.et").status, 0);
  expect_refusal(prefix, ".2.et: it is cut short");
  std::filesystem::remove(prefix + ".1.et");
  expect_refusal(prefix, "rank 1 is missing");
}

}  // namespace
}  // namespace hblsim::test
