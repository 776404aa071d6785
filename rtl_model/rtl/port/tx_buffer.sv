`include "nic.svh"

// Holds each packet from the moment its payload is asked for until it reaches the wire, so that the
// reads for many packets overlap. The payload itself waits in a reader.
module tx_buffer (
    input logic clk_i,
    input logic rst_ni,

    output logic         has_room_o,
    input  logic         open_i,
    input  nic::packet_t packet_i,
    input  nic::job_t    payload_i,
    input  logic         abort_i,     // spoils the packets of qpn_i
    input  logic [ 23:0] qpn_i,

    output logic      job_valid_o,
    input  logic      job_ready_i,
    output nic::job_t job_o,

    input  logic [ 10:0] held_beats_i,
    output logic         packet_valid_o,  // with all its payload
    input  logic         packet_taken_i,
    output nic::packet_t packet_o,
    output logic         packet_spoilt_o
);
  localparam logic [5:0] Slices = 48;
  localparam logic [16:0] Bytes = 64 << 10, LargestPayload = 8 << 10;

  logic has_packet;
  logic [2:0] building_q;
  logic [5:0] opened_q, taken_q;
  logic [16:0] bytes_q;
  logic [64*hbl::QpBits-1:0] qpns_q;
  logic [63:0] spoilt_q;

  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width($bits(packet_i)), .Depth(64)) u_packets (
      .clk_i, .rst_ni,
      .valid_i(open_i), .ready_o(), .data_i(packet_i),
      .valid_o(has_packet), .ready_i(packet_taken_i), .data_o(packet_o)
  );

  queue #(.Width($bits(payload_i)), .Depth(64)) u_jobs (
      .clk_i, .rst_ni,
      .valid_i(open_i && !packet_i.is_inline && payload_i.bytes != '0), .ready_o(), .data_i(payload_i),
      .valid_o(job_valid_o), .ready_i(job_ready_i), .data_o(job_o)
  );
  // verilator lint_on PINCONNECTEMPTY

  // The budget for a packet is four cycles after the three of its visit: tx.packet_cycles.
  assign has_room_o = building_q == '0 && opened_q - taken_q < Slices && bytes_q <= Bytes - LargestPayload;
  assign packet_valid_o = has_packet &&
      (packet_o.is_inline || held_beats_i >= 11'(nic::beats(packet_o.write.lane, packet_o.write.bytes)));
  assign packet_spoilt_o = spoilt_q[taken_q];

  always_ff @(posedge clk_i) begin
    building_q <= {building_q[1:0], open_i};
    opened_q <= opened_q + 6'(open_i);
    taken_q <= taken_q + 6'(packet_taken_i);
    bytes_q <= bytes_q + (open_i ? 17'(packet_i.write.bytes) : '0) - (packet_taken_i ? 17'(packet_o.write.bytes) : '0);
    if (open_i || abort_i) begin
      for (int i = 0; i < 64; i++) begin
        if (abort_i && 24'(qpns_q[i*hbl::QpBits+:hbl::QpBits]) == qpn_i) spoilt_q[i] <= 1'b1;
        if (open_i && opened_q == 6'(i)) {spoilt_q[i], qpns_q[i*hbl::QpBits+:hbl::QpBits]} <= {1'b0, hbl::QpBits'(qpn_i)};
      end
    end
    if (!rst_ni) {building_q, opened_q, taken_q, bytes_q} <= '0;
  end
endmodule
