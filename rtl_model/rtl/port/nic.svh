// What passes between the modules of the port. A beat is 64 bytes, and a lane is a byte of one.
// Each module's busy_o says that something in it moves at the coming edge.
`ifndef NIC_SVH
`define NIC_SVH

`include "assertions.svh"
`include "hbl.svh"

// The low bits of a command's argument.
`define ARG(number, width) args_i[64*(number)+:width]

// The retransmission timer, in bits of the requester's context that no driver sets.
`define REQUESTER_DEADLINE 111:64
`define REQUESTER_ARMED 112:112
`define REQUESTER_LISTED 113:113

// verilator lint_off UNUSEDPARAM
// verilator lint_off DECLFILENAME
package nic;
  localparam logic [2:0] VisitWrite = 0, VisitAck = 1, VisitTimer = 2, VisitDoorbell = 3;
  localparam logic [2:0] VisitRetire = 4, VisitBegin = 5, VisitStep = 6;

  // Who asks for a translation. The first three are also the IDs of their reads.
  localparam logic [2:0] ForPayload = 0, ForSendEntries = 1, ForReceiveEntries = 2;
  localparam logic [2:0] ForArrivals = 3, ForPosts = 4;
  localparam logic [2:0] ReadTables = 3, ReadRequester = 4, ReadResponder = 5;
  // The IDs of writes; 0 and 1 are the two context caches'.
  localparam int WritePost = 2, WritePayload = 3;

  typedef struct packed {
    logic [47:0] mac;
    logic [31:0] ip;
    logic [23:0] qpn;
    logic [1:0]  level;  // its priority
    logic        tunnelled;
    logic [2:0]  tunnel;
    logic [13:0] source_qpn;
  } route_t;

  // What the last packet of a message asks its responder to signal.
  typedef struct packed {
    logic        valid;
    logic [31:0] word;
    logic [31:0] tag;
  } remote_signal_t;

  // A send entry, decoded.
  typedef struct packed {
    logic [23:0]    qpn;
    logic [21:0]    index;
    logic           last;  // of its turn
    logic [7:0]     syndrome;
    logic [2:0]     refusal;
    logic           nop;
    logic           ack_request;
    logic [31:0]    bytes;
    logic [63:0]    local_address;
    logic [63:0]    remote_address;
    logic           is_inline;
    logic [383:0]   data;
    remote_signal_t signal;
  } work_t;

  // The transport headers of a write, and the lane at which its payload starts.
  typedef struct packed {
    logic [23:0]    psn;
    logic           ack_request;
    logic [63:0]    address;
    logic [31:0]    key;
    logic [31:0]    length;
    remote_signal_t signal;
    logic [13:0]    bytes;
    logic [5:0]     lane;
  } write_t;

  typedef struct packed {
    route_t       route;
    write_t       write;
    logic         is_inline;
    logic [383:0] data;
  } packet_t;

  typedef struct packed {
    route_t      route;
    logic [23:0] psn;
    logic [7:0]  syndrome;
    logic [4:0]  ecn_count;
  } reply_t;

  // These two have arrived.
  typedef struct packed {
    logic [23:0] qpn;
    logic        ecn;
    logic [2:0]  refusal;
    write_t      write;
  } request_t;

  typedef struct packed {
    logic [23:0] qpn;
    logic [23:0] psn;
    logic [7:0]  syndrome;
  } ack_t;

  // A run of a ring's entries.
  typedef struct packed {
    logic [23:0] qpn;
    logic [9:0]  asid;
    logic [21:0] index;
    logic [22:0] count;
  } run_t;

  // Some bytes of virtual memory, and the part of them that lies in one 4 KiB of the bus.
  typedef struct packed {
    logic [9:0]  asid;
    logic [63:0] address;
    logic [13:0] bytes;
  } job_t;

  typedef struct packed {
    logic        fault;
    logic [63:0] address;
    logic [5:0]  last_beat;
  } piece_t;

  // A beat of a write, with the address and length of its burst.
  typedef struct packed {
    logic [63:0]  address;
    logic [5:0]   last_beat;
    logic [63:0]  strobes;
    logic [511:0] data;
  } burst_t;

  // A write of a 16-byte entry, or of a 4-byte word.
  typedef struct packed {
    logic [9:0]   asid;
    logic [63:0]  address;
    logic         whole;
    logic [127:0] data;
  } post_t;

  typedef struct packed {
    logic [23:0] qpn;
    logic        requester;
    logic [21:0] index;
    logic [31:0] tag;
    logic [31:0] data;
  } cqe_t;

  // What one end does when a message is complete.
  typedef struct packed {
    logic        to_sync;
    logic [26:0] sync_address;
    logic        sync_adds;
    logic [2:0]  sync_data;
    logic        to_cq;
    logic [4:0]  cq;
    cqe_t        cqe;
  } signal_t;

  typedef struct packed {
    logic [3:0]  kind;
    logic [31:0] subject;
    logic [31:0] data;
  } event_t;

  // Between memory's order of bytes, lowest first, and the order in which headers are written.
  function automatic logic [511:0] reversed(input logic [511:0] beat);
    for (int i = 0; i < 64; i++) reversed[8*i+:8] = beat[8*(63-i)+:8];
  endfunction

  function automatic logic [7:0] beats(input logic [5:0] lane, input logic [13:0] bytes);
    beats = bytes == '0 ? '0 : 8'(({8'b0, lane} + bytes + 14'd63) >> 6);
  endfunction

  // PSNs wrap, so the half of the ring behind one counts as its past.
  function automatic logic precedes(input logic [23:0] a, input logic [23:0] b);
    precedes = a - b >= 24'h80_0000;
  endfunction
endpackage
// verilator lint_on DECLFILENAME
// verilator lint_on UNUSEDPARAM

`endif
