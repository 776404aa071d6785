// Plug-ins that reach beyond Verilator: through DPI, and through the bridge to another simulator.
#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

const std::string kSource = HBLSIM_SOURCE_DIR;
const std::string kLibraries = build_dir() / "lib";
const std::string kPythonPath = "PYTHONPATH=" + kLibraries + "/python ";

using Dpi = Shell;

TEST_F(Dpi, a_plug_in_calls_c_and_is_called_back) {
  const Outcome outcome = sh("hblsim run --rtl cq_writer=" + kLibraries +
                             "/dpi_cq_writer.so -n 2 -- hbl_perf write-lat --iters 3 --check");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  // Each card's instance counts for itself.
  EXPECT_THAT(outcome.err, testing::ContainsRegex("monitor: write 3\n.*monitor: write 3\n"));
}

class Bridge : public Shell {
 protected:
  // A bridge to `script`, with the ports of a CQ writer.
  Outcome run_against(const std::string& script, int instances = 2) const {
    ok("mkdir -p b.so.d; cp " + kLibraries + "/hblsim_bridge.so b.so");
    scratch.write("b.so.d/ports", "hblsim-bridge 1\ninstances " + std::to_string(instances) + R"(
      input 1 clk_i input 1 rst_ni input 1 req_valid_i input 2 req_kind_i input 5 req_cq_i
      input 24 req_qpn_i input 1 req_requester_i input 32 req_wqe_index_i input 32 req_tag_i
      input 32 req_data_i input 32 req_ci_i input 1 req_enabled_i input 10 req_asid_i
      input 64 req_address_i input 32 req_entries_i input 64 req_pi_address_i input 1 rsp_ready_i
      input 1 write_ready_i output 1 busy_o output 1 req_ready_o output 1 rsp_valid_o
      output 1 rsp_taken_o output 32 rsp_pi_o output 1 write_valid_o output 10 write_asid_o
      output 64 write_address_o output 5 write_bytes_o output 128 write_data_o)");
    scratch.write("b.so.d/run", "#!/bin/sh\n" + script);
    return sh("chmod +x b.so.d/run; hblsim run --rtl cq_writer=b.so -- first_write");
  }
};

TEST_F(Bridge, a_simulator_that_ends_ends_the_run) {
  const Outcome outcome = run_against("echo no licence");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_CONTAINS(outcome.err, "no licence\n");
  EXPECT_CONTAINS(outcome.err, "the simulator has ended");
}

TEST_F(Bridge, a_run_that_needs_more_instances_says_so) {
  EXPECT_CONTAINS(run_against("cat > /dev/null", 0).err, "more than the bridge's 0 instances");
}

TEST_F(Bridge, a_copy_without_its_folder_is_refused) {
  ok("cp " + kLibraries + "/hblsim_bridge.so b.so");
  expect_refusal("hblsim run --rtl cq_writer=b.so -- true", "b.so.d/ports is missing");
}

TEST_F(Bridge, the_python_tests_pass) {
  const Outcome outcome =
      sh(kPythonPath + "python3 -B " + kSource + "/tests/rtl_model/bridge_test.py");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_CONTAINS(outcome.err, "Ran 4 tests");
}

class LongCocotb : public Shell {
 protected:
  void SetUp() override {
    if (std::getenv("HBLSIM_COCOTB_PYTHON") == nullptr) {
      GTEST_SKIP() << "HBLSIM_COCOTB_PYTHON names no Python that has cocotb";
    }
  }

  Outcome build(const std::string& arguments) const {
    return sh(kPythonPath + "$HBLSIM_COCOTB_PYTHON -B -m hblsim.bridge -o b.so -I " + kSource +
              "/rtl_model/rtl -I " + (build_dir() / "include/rtl").string() +
              " --build-arg=-DSYNTHESIS " + arguments);
  }
  // Our CQ writer, changed by a script of sed.
  void build_cq_writer(const std::string& edit, const std::string& arguments = "") const {
    ok("sed '" + edit + "' " + kSource + "/rtl_model/rtl/cq_writer.sv > design.sv");
    const Outcome built = build("--top cq_writer design.sv " + arguments);
    ASSERT_EQ(built.status, 0) << built.out << built.err;
  }
};

TEST_F(LongCocotb, icarus_serves_every_port_from_one_process_as_verilator_would) {
  scratch.write("mine.py", R"(
import cocotb
from hblsim.bridge.server import serve

@cocotb.test()
async def mine(top):
    await serve(top)
    used = sum(str(getattr(top, f"dut_{n}").rst_ni.value) == "1" for n in range(48))
    print(f"this simulator ran {used} instances")
)");
  build_cq_writer("", "--test-module mine.py --waves");
  const std::string programs =
      " --report r.json -n 2 -- hbl_perf write-bw --size 4KiB --iters 20 --ports 3 --check";
  const Outcome outcome = sh("hblsim run --rtl cq_writer=b.so" + programs);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_CONTAINS(outcome.out, "data check passed");
  EXPECT_CONTAINS(outcome.err, "this simulator ran 6 instances");
  EXPECT_CONTAINS(ok("fst2vcd b.so.d/hblsim_bridge/hblsim_bridge.fst"), "write_address_o");
  const std::string hash = ok("grep trace_hash r.json");
  ok("hblsim run --rtl cq_writer" + programs);
  EXPECT_EQ(ok("grep trace_hash r.json"), hash);
}

TEST_F(LongCocotb, stress_passes_a_good_design_and_fails_a_bad_one) {
  build_cq_writer("");
  ok("hblsim stress --rtl cq_writer=b.so --seeds 1-4", 900);
  build_cq_writer("s/pi & (size - 32.d1)/pi/");
  const Outcome outcome =
      sh("hblsim stress --rtl cq_writer=b.so " + kSource + "/examples/traffic/directed.traffic");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_CONTAINS(outcome.err, "write_address_o");
}

// Icarus does not take the port's SystemVerilog, so Yosys writes it as Verilog.
TEST_F(LongCocotb, a_whole_port_moves_data_under_a_users_adapter) {
  const std::string rtl = kSource + "/rtl_model/rtl";
  ok("yosys -q -p \"read_verilog -sv -defer -I" + (build_dir() / "include/rtl").string() + " -I" +
         rtl + " $(echo " + rtl + "/*.sv " + rtl +
         "/port/*.sv); hierarchy -top port; proc; opt_clean; "
         "write_verilog -noattr port.v\"",
     600);
  const Outcome built =
      build("--top port port.v --instances 1 --adapter " + kLibraries + "/wrapped_port.so");
  ASSERT_EQ(built.status, 0) << built.out << built.err;
  scratch.write("t", "hblsim-traffic 1\nqp a number=7 peer-number=9\nwrite a size=100\n");
  const Outcome outcome = sh("hblsim stress t --cpu-limit 900 --rtl port@0=b.so", 900);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_CONTAINS(outcome.err, "requester 7: to 9");
}

TEST_F(LongCocotb, an_x_on_a_sampled_output_is_reported) {
  const std::string command = "hblsim run --rtl cq_writer=b.so -- first_write";
  build_cq_writer("/if (!rst_ni) {rsp_valid_o/d");
  EXPECT_CONTAINS(sh(command).err, "_o is X or Z");
  build_cq_writer("/write_asid_o <=/d");
  const Outcome outcome = sh(command);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_CONTAINS(outcome.err, "write_asid_o has X or Z in bits 0x3ff while write_valid_o is high");
}

TEST_F(LongCocotb, a_design_that_cannot_be_built_is_refused_by_name) {
  scratch.write("a.v", "module a(input clk_i); endmodule\nmodule b(input clk_i); endmodule\n");
  scratch.write("c.v", "module c(input clk_i); what; endmodule\n");
  EXPECT_CONTAINS(build("--top z a.v").err, "no source declares a module 'z'");
  EXPECT_CONTAINS(build("--top a a.v").err, "a lacks `input rst_ni`");
  EXPECT_CONTAINS(build("--top c c.v").err, "icarus cannot compile the design");
  EXPECT_CONTAINS(build("--top a a.v --simulator vcx").err, "vcx");
}

}  // namespace
}  // namespace hblsim::test
