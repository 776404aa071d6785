`include "nic.svh"

// One stream of reads from virtual memory. A read starts only once there is room for all its beats,
// so no consumer can hold up the bus. A piece that faults reads as zeros. The data comes out in
// aligned items of 16, 32 or 64 bytes.
module reader #(
    parameter int Beats = 128
) (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic        job_valid_i,
    output logic        job_ready_o,
    input  logic [ 5:0] job_lane_i,
    input  logic [13:0] job_bytes_i,
    input  logic [ 1:0] job_unit_i,         // an item's size, in 16 bytes, less one
    output logic        translate_valid_o,  // the same job
    input  logic        translate_ready_i,

    input  logic       piece_valid_i,
    output logic       piece_ready_o,
    input  logic       piece_fault_i,
    input  logic [5:0] piece_last_beat_i,

    input  logic         beat_valid_i,
    output logic         beat_ready_o,
    input  logic [511:0] beat_data_i,

    output logic         item_valid_o,
    input  logic         item_ready_i,
    output logic         item_last_o,   // of its job
    output logic [511:0] item_data_o,
    output logic [ 10:0] held_beats_o
);
  logic [10:0] reserved_q;
  logic [7:0] wanted;
  logic has_room, starts, runs_ready;

  assign wanted = nic::beats(job_lane_i, job_bytes_i);
  assign has_room = runs_ready && reserved_q + 11'(wanted) <= 11'(Beats);
  assign translate_valid_o = job_valid_i && has_room;
  assign job_ready_o = has_room && translate_ready_i;
  assign starts = job_valid_i && job_ready_o;

  // ---- In. Places count in 16 bytes from the start of the job's first beat.

  logic expected, fault, push, pop, takes;
  logic [5:0] last_beat, beat_q;
  logic [1:0] unit, first_place;
  logic [9:0] job_end, last_place, place, passed_q;
  logic [511:0] beat;

  queue #(.Width(7), .Depth(64)) u_pieces (
      .clk_i, .rst_ni,
      .valid_i(piece_valid_i), .ready_o(piece_ready_o), .data_i({piece_fault_i, piece_last_beat_i}),
      .valid_o(expected), .ready_i(push && beat_q == last_beat), .data_o({fault, last_beat})
  );

  assign job_end = 10'((14'(job_lane_i) + job_bytes_i - 14'd1) >> 4);
  assign beat_ready_o = expected && !fault;
  assign push = expected && (fault || beat_valid_i);

  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width(14), .Depth(64)) u_runs (
      .clk_i, .rst_ni,
      .valid_i(starts), .ready_o(runs_ready),
      .data_i ({job_unit_i, job_lane_i[5:4], job_end}),
      .valid_o(), .ready_i(takes && item_last_o), .data_o({unit, first_place, last_place})
  );

  queue #(.Width(512), .Depth(Beats)) u_beats (
      .clk_i, .rst_ni,
      .valid_i(push), .ready_o(), .data_i(fault ? '0 : beat_data_i),
      .valid_o(item_valid_o), .ready_i(pop), .data_o(beat)
  );
  // verilator lint_on PINCONNECTEMPTY

  // ---- Out.

  assign place = (10'(first_place) + passed_q) | 10'(unit);  // the item's last
  assign item_last_o = place >= last_place;
  assign takes = item_valid_o && item_ready_i;
  assign pop = takes && (item_last_o || place[1:0] == 2'd3);
  assign busy_o = starts || push || takes;

  always_comb begin
    item_data_o = beat;
    if (unit != 2'd3 && place[1]) item_data_o[255:0] = beat[511:256];
    if (unit == 2'd0 && place[0]) item_data_o[127:0] = item_data_o[255:128];
  end

  always_ff @(posedge clk_i) begin
    reserved_q   <= reserved_q + (starts ? 11'(wanted) : '0) - 11'(pop);
    held_beats_o <= held_beats_o + 11'(push) - 11'(pop);
    if (push) beat_q <= beat_q == last_beat ? '0 : beat_q + 6'd1;
    if (takes) passed_q <= item_last_o ? '0 : passed_q + 10'(unit) + 10'd1;
    if (!rst_ni) {reserved_q, held_beats_o, beat_q, passed_q} <= '0;
  end
endmodule
