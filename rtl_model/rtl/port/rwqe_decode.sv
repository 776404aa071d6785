`include "nic.svh"

// Decodes and checks one Gaudi2 receive entry. Combinational.
module rwqe_decode (
    // verilator lint_off UNUSEDSIGNAL
    input logic [127:0] entry_i,  // some bits are reserved
    // verilator lint_on UNUSEDSIGNAL
    input logic [ 21:0] index_i,
    input logic         check_index_i,
    input logic [ 23:0] qpn_i,
    input logic [  4:0] cq_i,
    input logic [ 23:0] packets_i,      // that a write of the entry's size takes

    output logic [7:0]   syndrome_o,
    output logic [23:0]  span_o,
    output nic::signal_t signal_o
);
  logic [4:0] opcode;
  logic [1:0] completion;
  logic nop, linear, strided, rdv;

  assign opcode = entry_i[`RWQE_OPCODE];
  assign completion = entry_i[`RWQE_COMPLETION_TYPE];
  assign nop = opcode == hbl::OpcodeNop;
  assign linear = opcode == hbl::OpcodeWrite;
  assign strided = opcode == hbl::OpcodeLocalStride || opcode == hbl::OpcodeStride;
  assign rdv = opcode == hbl::OpcodeWriteRendezvous || opcode == hbl::OpcodeReadRendezvous;

  assign span_o = nop ? '0 : rdv ? 24'd1 : packets_i;
  assign signal_o = {
    completion[0], entry_i[`RWQE_SYNC_ADDRESS], entry_i[`RWQE_SYNC_COMMAND], entry_i[`RWQE_SYNC_DATA],
    completion[1], cq_i, qpn_i, 1'b1, index_i, entry_i[`RWQE_TAG], 32'b0
  };

  // The lowest syndrome wins.
  always_comb begin
    if (check_index_i && entry_i[`RWQE_INDEX] != index_i[7:0]) syndrome_o = hbl::Gaudi2SyndromeReceiveIndex;
    else if (!nop && !linear && !strided && !rdv) syndrome_o = hbl::Gaudi2SyndromeReceiveOpcodeWriteWq;
    else syndrome_o = '0;
  end
endmodule
