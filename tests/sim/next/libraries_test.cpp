// Communication libraries on `next`, unmodified: libfabric, Gloo, UCX and Open MPI.
#include <gmock/gmock.h>

#include "tests/examples/simulation.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

Simulation on_next(const std::string& arguments) {
  return simulate_cleanly("--chip next " + arguments, 1000);
}

TEST(NextLibfabric, ProbesWithoutARefusalBeingPrinted) {
  const Simulation result = simulate_cleanly("-q --chip next -- fi_info -p verbs");
  EXPECT_THAT(result.out, HasSubstr("domain: hbl_1"));
  EXPECT_EQ(result.err, "");
}

// It is built by the test, because only the long tests have Gloo installed.
constexpr const char* kGlooAllReduce = R"(
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <unistd.h>

#include <cstdio>

template <class Algorithm>
int wrong_sums(const std::shared_ptr<gloo::Context>& context) {
  std::vector<long> data(1 << 15);
  Algorithm algorithm(context, {data.data()}, data.size());
  int wrong = 0;
  for (long round = 1; round <= 3; ++round) {
    for (size_t i = 0; i < data.size(); ++i) data[i] = (context->rank + 1) * round * i;
    algorithm.run();
    for (size_t i = 0; i < data.size(); ++i)
      wrong += data[i] != long(context->size * (context->size + 1) / 2 * round * i);
  }
  // run() returns with its last notification in flight, which the destructor takes for an error.
  usleep(10000);
  return wrong;
}

int main(int, char** argv) {
  const int rank = atoi(getenv("HBLSIM_RANK")), ranks = atoi(getenv("HBLSIM_RANKS"));
  auto device =
      gloo::transport::ibverbs::CreateDevice({"hbl_" + std::to_string(rank % 2), 1, atoi(argv[2])});
  gloo::rendezvous::FileStore store(argv[1]);
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
  context->connectFullMesh(store, device);
  const int wrong = wrong_sums<gloo::AllreduceRingChunked<long>>(context) +
                    wrong_sums<gloo::AllreduceHalvingDoubling<long>>(context);
  printf("%d ranks, %d wrong\n", ranks, wrong);
}
)";

TEST(LongNextGloo, FourRanksAllReduceOverIpv4AndIpv6) {
  const Scratch scratch;
  const std::string program = scratch / "all_reduce";
  const Outcome built =
      run("c++ -o " + program + " " + scratch.write("main.cpp", kGlooAllReduce) + " -lgloo");
  ASSERT_EQ(built.status, 0) << built.err;
  for (const char* gid_index : {" 0", " 1"}) {
    const Scratch store;
    const Simulation result = on_next("-n 4 -- " + program + " " + store / "" + gid_index);
    EXPECT_EQ(occurrences(result.out, "4 ranks, 0 wrong"), 4) << result.out << result.err;
    // No algorithm moves less than 2 * (ranks - 1) vectors.
    EXPECT_GE(result.total("payload_bytes"), 2 * 3 * 6 * 8 * (1 << 15));
  }
}

// The parameter says whether it is the installation that HBLSIM_UCX names, or Debian's.
class LongNextUcx : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!GetParam()) return;
    const char* const prefix = std::getenv("HBLSIM_UCX");
    if (prefix == nullptr) GTEST_SKIP() << "HBLSIM_UCX is not set";
    env_ += std::string("PATH=") + prefix + "/bin:$PATH LD_LIBRARY_PATH=" + prefix + "/lib ";
  }

  std::string ucx_pair(const std::string& environment, const std::string& options) const {
    const auto side = [&](const std::string& device) {
      return env_ + "UCX_NET_DEVICES=" + device + " " + environment + " ucx_perftest " + options +
             (environment.empty() ? " -d " + device : "");
    };
    return "-- " + side("hbl_0:1") + " : " + side("hbl_1:1") + " 127.0.0.1";
  }

  std::string env_ = "env ";
};
INSTANTIATE_TEST_SUITE_P(Each, LongNextUcx, testing::Bool(),
                         [](const auto& each) { return each.param ? "newer" : "debian"; });

TEST_P(LongNextUcx, PerftestRunsOverRcVerbs) {
  const std::string counts = " -s 8192 -n 200 -w 10";
  for (const std::string& arguments :
       {ucx_pair("", "-x rc_verbs -t put_bw -D zcopy" + counts),
        ucx_pair("", "-x rc_verbs -t am_lat -D bcopy" + counts),
        ucx_pair("UCX_TLS=rc_verbs,ud_verbs", "-t tag_bw" + counts),
        ucx_pair("UCX_TLS=rc_verbs,ud_verbs UCX_IB_GID_INDEX=1", "-t tag_bw" + counts)}) {
    const Simulation result = on_next(arguments);
    EXPECT_EQ(result.figure("Final:"), 200) << arguments;
    EXPECT_GE(result.total("payload_bytes"), 200 * 8192) << arguments;
  }
}

// It is built by the test, because only the long tests have MPI installed.
constexpr const char* kAllReduce = R"(
#include <mpi.h>
#include <stdio.h>

enum { kCount = 1 << 15 };
static long mine[kCount], sums[kCount];

int main(int argc, char** argv) {
  int rank, ranks, wrong = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (long i = 0; i < kCount; ++i) mine[i] = (rank + 1) * i;
  MPI_Allreduce(mine, sums, kCount, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  for (long i = 0; i < kCount; ++i) wrong += sums[i] != ranks * (ranks + 1) / 2 * i;
  printf("%d ranks, %d wrong\n", ranks, wrong);
  return MPI_Finalize();
}
)";

TEST_P(LongNextUcx, FourMpiRanksAllReduceAndRepeat) {
  const Scratch scratch;
  const std::string program = scratch / "all_reduce";
  const Outcome built = run("mpicc -o " + program + " " + scratch.write("main.c", kAllReduce));
  ASSERT_EQ(built.status, 0) << built.err;
  const std::string arguments =
      "-- mpirun --allow-run-as-root --oversubscribe --bind-to none "
      "--mca btl self --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -np 4 "
      "-x UCX_TLS=rc_verbs,ud_verbs,self " +
      env_ + "sh -c 'UCX_NET_DEVICES=hbl_$((OMPI_COMM_WORLD_RANK % 2)):1 exec " + program + "'";
  const Simulation result = on_next(arguments);
  EXPECT_EQ(occurrences(result.out, "4 ranks, 0 wrong"), 4) << result.out << result.err;
  EXPECT_THAT(result.report, HasSubstr("\"reproducible\": true"));
  const auto hash = [](const Simulation& run) { return after(run.report, "\"trace_hash\":"); };
  for (int again = 0; again < 5; ++again) EXPECT_EQ(hash(on_next(arguments)), hash(result));
  // No algorithm moves less than 2 * (ranks - 1) vectors.
  EXPECT_GE(result.total("payload_bytes"), 6 * 8 * (1 << 15));
}

// Debian's openib BTL is built without rdma_cm, so it takes no RoCE port.
TEST(LongNextOpenib, FourMpiRanksAllReduceOverRdmaCm) {
  const char* const prefix = std::getenv("HBLSIM_OPENMPI");
  if (prefix == nullptr) GTEST_SKIP() << "HBLSIM_OPENMPI is not set";
  const Scratch scratch;
  const std::string program = scratch / "all_reduce";
  const Outcome built = run("mpicc -o " + program + " " + scratch.write("main.c", kAllReduce));
  ASSERT_EQ(built.status, 0) << built.err;
  const Simulation result =
      on_next(std::string("-- env LD_LIBRARY_PATH=") + prefix + "/lib " + prefix +
              "/bin/mpirun --allow-run-as-root --oversubscribe --bind-to none -np 4 --mca pml ob1 "
              "--mca btl openib,self --mca btl_openib_bandwidth 200000 "
              "--mca btl_openib_receive_queues P,65536,256,192,128 "
              "sh -c 'OMPI_MCA_btl_openib_if_include=hbl_$((OMPI_COMM_WORLD_RANK % 2)):1 exec " +
              program + "'");
  EXPECT_EQ(occurrences(result.out, "4 ranks, 0 wrong"), 4) << result.out << result.err;
  EXPECT_GE(result.total("payload_bytes"), 6 * 8 * (1 << 15));
}

}  // namespace
}  // namespace hblsim::test
