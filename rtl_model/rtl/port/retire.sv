`include "nic.svh"

// Reads the receive entries of QPs that may have something to retire, a run at a time.
module retire (
    input logic clk_i,
    input logic rst_ni,

    input logic [63:0] receive_base_i,
    input logic [31:0] receive_stride_i,
    input logic [ 4:0] prefetch_i,

    input logic      run_valid_i,
    // verilator lint_off UNUSEDSIGNAL
    input nic::run_t run_i,
    // verilator lint_on UNUSEDSIGNAL

    output logic      job_valid_o,
    input  logic      job_ready_i,
    output nic::job_t job_o,

    // Of the entry that the reader offers.
    input  logic        entry_taken_i,
    input  logic        entry_last_i,
    output logic [23:0] entry_qpn_o,
    output logic [21:0] entry_index_o
);
  logic [hbl::QpBits-1:0] run_qpn, qpn, entry_qpn;
  logic [9:0] asid;
  logic [21:0] index, first_index;
  logic [4:0] run_count, count, position_q;

  assign run_qpn = hbl::QpBits'(run_i.qpn);
  assign run_count = run_i.count < 23'(prefetch_i) ? 5'(run_i.count) : prefetch_i;

  // A QP has one run at a time, and the reader at most 64.
  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width(hbl::QpBits + 10 + 22 + 5), .Depth(hbl::Qps)) u_wanted (
      .clk_i, .rst_ni,
      .valid_i(run_valid_i), .ready_o(),
      .data_i ({run_qpn, run_i.asid, run_i.index, run_count}),
      .valid_o(job_valid_o), .ready_i(job_ready_i), .data_o({qpn, asid, index, count})
  );

  queue #(.Width(hbl::QpBits + 22), .Depth(64)) u_reading (
      .clk_i, .rst_ni,
      .valid_i(job_valid_o && job_ready_i), .ready_o(), .data_i({qpn, index}),
      .valid_o(), .ready_i(entry_taken_i && entry_last_i), .data_o({entry_qpn, first_index})
  );
  // verilator lint_on PINCONNECTEMPTY

  assign job_o = {asid, receive_base_i + 64'(qpn) * 64'(receive_stride_i) + 64'({index, 4'b0}), 14'({count, 4'b0})};
  assign entry_qpn_o = 24'(entry_qpn);
  assign entry_index_o = first_index + 22'(position_q);

  always_ff @(posedge clk_i) begin
    if (entry_taken_i) position_q <= entry_last_i ? '0 : position_q + 5'd1;
    if (!rst_ni) position_q <= '0;
  end
endmodule
