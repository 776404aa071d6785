// Plays the files that `hblsim --vectors` wrote for one instance of a block, and compares the
// block's outputs in each cycle. It needs no hblsim and no C++. Put that instance's folder on the
// include path, and name it again when you run: +vectors=FOLDER.
module vector_bench;
  // Older vectors lack Gaudi3's ports of mmu and qp_context, which then connect to these.
  logic gaudi3_i = 1'b0;
  logic [9:0] requester_req_asid_i = '0;
  logic requester_rsp_refused_o;

  if (1) begin : g_vectors
    `include "vectors.svh"

    logic clk_i = 1'b0;
    logic rst_ni = 1'b0;

    `BLOCK dut (.*);

    logic [StimulusBits-1:0] stimuli[Cycles];
    logic [ResponseBits-1:0] expected[Cycles];
    logic [ResponseBits-1:0] care[Cycles];
    string folder;

    task automatic clock();
      #1 clk_i = 1'b1;
      #1 clk_i = 1'b0;
    endtask

    initial begin
      if ($value$plusargs("vectors=%s", folder) == 0) folder = ".";
      $readmemh({folder, "/stimulus.hex"}, stimuli);
      $readmemh({folder, "/expected.hex"}, expected);
      $readmemh({folder, "/care.hex"}, care);
      if ((|care[Cycles-1]) !== 1'b1) $fatal(1, "no vectors in %s", folder);

      stimulus = '0;
      repeat (2) clock();
      rst_ni = 1'b1;

      for (int cycle = 0; cycle < Cycles; cycle++) begin
        stimulus = stimuli[cycle];
        #1;
        if ((response & care[cycle]) !== (expected[cycle] & care[cycle])) begin
          $display("expected %h", expected[cycle] & care[cycle]);
          $display("actual   %h", response & care[cycle]);
          $fatal(1, "the block differs at line %0d", cycle + 1);
        end
        clock();
      end
      $display("PASS: %0d cycles", Cycles);
      $finish;
    end
  end
endmodule
