`include "nic.svh"

// The AXI4-Lite slave, of whole 64-bit words. docs/reference/rtl-port.md has the map. A write of a
// command is answered once the command has been taken, so whatever follows sees its effect.
module registers (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,
    output logic irq_o,

    // verilator lint_off UNUSEDSIGNAL
    input  logic [11:0] s_axil_awaddr,  // the low bits are within a word
    input  logic [11:0] s_axil_araddr,
    // verilator lint_on UNUSEDSIGNAL
    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [63:0] s_axil_wdata,
    input  logic [ 7:0] s_axil_wstrb,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    output logic [ 1:0] s_axil_bresp,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    output logic [63:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,

    output logic [hbl::Commands-1:0] command_o,  // one-hot
    input  logic                     command_waits_i,
    output logic [             63:0] word_o,
    output logic [              4:0] slot_o,     // the FIFO or CQ that a store names
    output logic [           2047:0] args_o,

    input logic                     event_i,
    input logic                     bus_error_i,
    input logic                     fault_i,
    input logic [             74:0] fault_place_i,  // whether a write, the ASID, the address
    input logic [              2:0] refusal_i,
    input logic [             23:0] refused_qpn_i,
    input logic [hbl::Counters-1:0] count_i
);
  localparam logic [1:0] Okay = 2'b00, SlaveError = 2'b10;

  // ---- Writes.

  logic has_address_q, has_word_q, whole_q, offered, known, done;
  logic [3:0] page_q;

  assign s_axil_awready = !has_address_q;
  assign s_axil_wready = !has_word_q;
  assign offered = has_address_q && has_word_q && !s_axil_bvalid;
  assign known = whole_q && (page_q == hbl::PageCommands ? slot_o < 5'(hbl::CommandDoorbell) :
                                                           page_q <= hbl::PageCqIndices);
  assign done = offered && !command_waits_i;

  always_comb begin
    command_o = '0;
    if (offered && known) begin
      if (page_q == hbl::PageCommands) command_o = hbl::Commands'(1) << slot_o;
      command_o[hbl::CommandDoorbell] = page_q == hbl::PageDoorbells;
      command_o[hbl::CommandCqIndex]  = page_q == hbl::PageCqIndices;
    end
  end

  always_ff @(posedge clk_i) begin
    if (s_axil_awvalid && s_axil_awready) {has_address_q, page_q, slot_o} <= {1'b1, s_axil_awaddr[11:3]};
    if (s_axil_wvalid && s_axil_wready) {has_word_q, whole_q, word_o} <= {1'b1, &s_axil_wstrb, s_axil_wdata};
    if (s_axil_bready) s_axil_bvalid <= 1'b0;
    if (done) begin
      {has_address_q, has_word_q, s_axil_bvalid} <= 3'b001;
      s_axil_bresp <= known ? Okay : SlaveError;
      for (int i = 0; i < 32; i++) begin
        if (known && page_q == hbl::PageArguments && slot_o == 5'(i)) args_o[64*i+:64] <= word_o;
      end
    end
    if (!rst_ni || (done && page_q == hbl::PageCommands)) args_o <= '0;
    if (!rst_ni) {has_address_q, has_word_q, s_axil_bvalid} <= '0;
  end

  // ---- Reads. Reading the causes clears them, and reading a fault's ASID admits the next fault.

  logic reading, faulted_q;
  logic [8:0] read_word;
  logic [3:0] causes, causes_q;
  logic [74:0] fault_q;
  logic [26:0] refusal_q;
  logic [64*hbl::Counters-1:0] counters_q;

  assign s_axil_arready = !s_axil_rvalid;
  assign reading = s_axil_arvalid && s_axil_arready;
  assign read_word = s_axil_araddr[11:3];
  assign irq_o = causes_q != '0;
  assign busy_o = done || causes != '0;

  always_comb begin
    causes = '0;
    causes[hbl::CauseEvent] = event_i;
    causes[hbl::CauseFault] = fault_i && !faulted_q;
    causes[hbl::CauseRefusal] = refusal_i != '0;
    causes[hbl::CauseBusError] = bus_error_i;
  end

  always_ff @(posedge clk_i) begin
    causes_q <= causes | (reading && read_word == hbl::StatusCauses ? '0 : causes_q);
    if (s_axil_rready) s_axil_rvalid <= 1'b0;
    if (reading) begin
      {s_axil_rvalid, s_axil_rresp} <= {1'b1, Okay};
      case (read_word)
        hbl::StatusCauses: s_axil_rdata <= 64'(causes_q);
        hbl::StatusFaultAddress: s_axil_rdata <= fault_q[63:0];
        hbl::StatusFaultAsid: {s_axil_rdata, faulted_q} <= {31'b0, fault_q[74], 22'b0, fault_q[73:64], 1'b0};
        hbl::StatusRefusal: s_axil_rdata <= {29'b0, refusal_q[26:24], 8'b0, refusal_q[23:0]};
        default: {s_axil_rresp, s_axil_rdata} <= {SlaveError, 64'b0};
      endcase
    end
    for (int i = 0; i < hbl::Counters; i++) begin
      if (count_i[i]) counters_q[64*i+:64] <= counters_q[64*i+:64] + 64'd1;
      if (reading && read_word == hbl::StatusCounters + 9'(i)) begin
        {s_axil_rresp, s_axil_rdata} <= {Okay, counters_q[64*i+:64]};
      end
    end
    if (causes[hbl::CauseFault]) {faulted_q, fault_q} <= {1'b1, fault_place_i};
    if (refusal_i != '0) refusal_q <= {refusal_i, refused_qpn_i};
    if (!rst_ni) counters_q <= '0;
    if (!rst_ni) {s_axil_rvalid, causes_q, faulted_q, fault_q, refusal_q} <= '0;
  end
endmodule
