// The ABI that Intel ships, with our programs and with Intel's.
#include <cstdlib>
#include <map>

#include "tests/examples/simulation.h"
#include "tests/support/refusal.h"

namespace hblsim::test {
namespace {

// Hardware ports 8, 22 and 23 of a Gaudi2 are external.
TEST(Shipping, DescribesAGaudi2) {
  const Simulation result = simulate_cleanly("--strict -- shipping_program");
  EXPECT_CONTAINS(result.out, "caps 1, 24 ports, external 1800200, all ffffff, port 1 is active\n");
  EXPECT_EQ(occurrences(result.out, "habanalabs_en"), 6);
  EXPECT_CONTAINS(result.out, "enp25s0d8: habanalabs_en at 0000:19:00.0, MAC 02..00:08\n");
  EXPECT_CONTAINS(result.out, "enp51s0d23: habanalabs_en at 0000:33:00.0, MAC 02..01:17\n");
  EXPECT_EQ(run("hblsim run -- cat /sys/class/infiniband/hbl_1/{,ext_}ports_mask "
                "/sys/class/net/enp51s0d22/dev_port")
                .out,
            "ffffff\nc00100\n22\n");
}

TEST(Shipping, GivesAGaudi3CollectiveQpsAndRefusesMigrationAloud) {
  const Simulation result = simulate_cleanly("--strict --chip gaudi3 -- shipping_program");
  EXPECT_CONTAINS(result.out, "caps 3, 24 ports");
  EXPECT_CONTAINS(result.out, "id 16384 is QP 24576; FIFO of 512 bytes\n");
  EXPECT_EQ(occurrences(result.err, "is not supported: what the driver carries over"), 2);
}

TEST(Shipping, HasEveryNameThatIsLookedUpAtRunTime) {
  const std::string names =
      " hbldv_{open_device,set_port_ex,create_cq,query_qp,reserve_coll_qps,modify_qp,migrate_qp,"
      "create_usr_fifo,destroy_usr_fifo,query_port,is_supported,query_device}"
      " hlibv_{get_device_list,get_device_name,free_device_list,alloc_pd,close_device,dealloc_pd,"
      "destroy_cq,create_qp,modify_qp,destroy_qp,get_async_event,ack_async_event,query_qp,"
      "query_port,query_gid,query_gid_type}";
  for (const std::string start : {"-- shipping_loader", "--provider shipping -- shipping_loader"}) {
    EXPECT_EQ(simulate_cleanly(start + names).out, "all ffffff; GID types 01010");
  }
}

TEST(Shipping, HasTheSymbolVersionsThatBinariesAskFor) {
  const std::string symbols =
      run("nm -D --defined-only " +
          (build_dir() / "shipping/build/lib/lib{hbl,ibverbshl}.so.1").string())
          .out;
  for (const char* symbol :
       {" hlibv_alloc_pd@@IBVERBS_1.14", " hlibv_query_gid_type@@IBVERBS_PRIVATE_34",
        " hbldv_open_device@@HBL_1.0"}) {
    EXPECT_CONTAINS(symbols, symbol);
  }
}

TEST(Shipping, EachProgramOfARunGetsItsOwnAbi) {
  const Simulation result =
      simulate_cleanly("--log=ioctl -- env shipping_program : ibv_devinfo -d hbl_1");
  EXPECT_CONTAINS(result.out, "all ffffff");
  EXPECT_CONTAINS(result.out, "hca_id:\thbl_1");
  for (const char* library : {"lib/libhbl.so.1", "shipping/build/lib/libhbl.so.1"}) {
    EXPECT_EQ(occurrences(result.err, build_dir() / library), 1) << library;
  }
}

TEST(Shipping, AProgramOfTheUpstreamAbiKeepsIt) {
  const Simulation result =
      simulate_cleanly("--provider shipping -n 2 -- hbl_perf write-bw --iters 1");
  EXPECT_CONTAINS(result.err, "--provider shipping has no effect on hbl_perf");
}

TEST(Shipping, AProgramHiddenInAScriptIsToldWhatItNeeds) {
  const Simulation hidden = simulate("-- sh -c 'exec shipping_program'");
  EXPECT_NE(hidden.status, 0);
  EXPECT_CONTAINS(hidden.err, "give --provider shipping");
  simulate_cleanly("--provider shipping -- sh -c 'exec shipping_program'");
}

// These need Intel's programs, which the project does not hold. `variable` names one.
#define REQUIRE_VENDOR(name, variable)            \
  const char* const name = std::getenv(variable); \
  if ((name) == nullptr) GTEST_SKIP() << (variable) << " is not set"

TEST(VendorShipping, PerfTestPassesOnBothChipsAndEveryKindOfPort) {
  REQUIRE_VENDOR(program, "HBLSIM_VENDOR_PERF_TEST");
  // An external port's GID 3 is its IPv4 RoCE v2 one.
  const std::multimap<std::string, std::string> ports{
      {"gaudi2", "-i 1 -g 0"},  {"gaudi2", "-i 2 -g 0"}, {"gaudi2", "-i 9 -g 3"},
      {"gaudi2", "-i 24 -g 3"}, {"gaudi3", "-i 1 -g 0"}, {"gaudi3", "-i 2 -g 0"},
      {"gaudi3", "-i 21 -g 3"}, {"gaudi3", "-i 18 -g 3"}};
  // Each side sends 200 messages of one packet, and the ping-pong's client one more.
  const std::map<std::string, int> packets{{"pp", 401}, {"bw", 400}, {"lt", 400}};
  for (const auto& port : ports) {
    for (const auto& test : packets) {
      const std::string side = program + (" -n 200 -t " + test.first + " " + port.second);
      const std::string arguments = "--chip " + port.first + (" -- " + side + " -d hbl_0 : ") +
                                    (side + " -d hbl_1 127.0.0.1");
      const Simulation result = simulate_cleanly(arguments);
      EXPECT_EQ(occurrences(result.out, "Exiting OK"), 2) << arguments;
      EXPECT_EQ(result.total("data_packets"), test.second) << arguments;
    }
  }
}

TEST(VendorShipping, MappingPrintsEveryPort) {
  REQUIRE_VENDOR(perf_test, "HBLSIM_VENDOR_PERF_TEST");
  const std::string mapping = std::filesystem::path(perf_test).replace_filename("mapping");
  const Scratch scratch;
  simulate_cleanly("-- " + mapping + " " + scratch / "ports.csv");
  const std::map<int, std::string> external{{8, "08"}, {22, "16"}, {23, "17"}};
  std::string expected;
  for (const std::string card : {"0", "1"}) {
    for (int port = 0; port < 24; ++port) {
      expected +=
          card + "," + std::to_string(port) + "," + std::to_string(port + 1) + "," +
          (external.contains(port) ? "02:00:00:00:0" + card + ":" + external.at(port) : "--") +
          "\n";
    }
  }
  EXPECT_EQ(read_file(scratch / "ports.csv"), expected);
}

TEST(VendorShipping, HclsVerbsCodeConnectsCollectiveQps) {
  REQUIRE_VENDOR(program, "HBLSIM_VENDOR_HCL_VERBS");
  const Simulation result =
      simulate_cleanly("--chip gaudi3 --log=ioctl -- " + std::string(program));
  // HCL uses six QPs for a connection.
  EXPECT_EQ(occurrences(result.err, "state=RTS"), 6 * 24);
  EXPECT_EQ(occurrences(result.err, "refusal"), 0);
}

TEST(VendorShipping, HlThunksGenericTestsPass) {
  REQUIRE_VENDOR(folder, "HBLSIM_VENDOR_HL_THUNK");
  const std::string open_close = "-- " + std::string(folder) + "/bin/open_close";
  const std::string control_device =
      "-- " + std::string(folder) + "/bin/control_device -d -s test_";
  for (const std::string options : {" -d", " -p 0000:19:00.0"}) {
    // One test needs the address, and another needs its absence.
    EXPECT_CONTAINS(simulate_cleanly(open_close + options).err, "PASSED  ] 5 test(s)");
  }
  // Each in a run of its own, since two are endless and one closes the descriptor.
  for (const std::string test :
       {"print_hw_ip_info", "print_hw_idle_info", "print_clk_rate", "print_reset_count",
        "print_time_sync_info", "print_hlthunk_version", "print_cs_drop_statistics",
        "print_pci_counters", "print_clk_throttling_reason", "print_total_energy_consumption",
        "print_events_counters", "print_events_counters_aggregate", "print_pci_bdf",
        "print_pll_info", "print_hw_asic_status", "event_record", "get_dev_memalloc_page_orders"}) {
    EXPECT_CONTAINS(simulate_cleanly(control_device + test).err, "PASSED  ] 1 test(s)") << test;
  }
}

}  // namespace
}  // namespace hblsim::test
