// Generated from formats/ by hblsim's build. A macro is the bit range of a field.
`ifndef HBL_SVH
`define HBL_SVH

`define SWQE_OPCODE 4:0
`define SWQE_INLINE 30:30
`define SWQE_ACK_REQUEST 31:31
`define SWQE_SIZE 63:32
`define SWQE_LOCAL_ADDRESS 127:64
`define SWQE_INLINE_REMOTE_ADDRESS 127:64
`define SWQE_REMOTE_ADDRESS 191:128
`define SWQE_TAG 223:192
`define SWQE_SIGNAL_WORD 255:224
`define SWQE_COMPLETION_TYPE 255:254
`define SWQE_STRIDE1 287:256
`define SWQE_STRIDE2 319:288
`define SWQE_STRIDE3 351:320
`define SWQE_STRIDE4 383:352
`define SWQE_COUNT1 399:384
`define SWQE_COUNT2 415:400
`define SWQE_COUNT3 431:416
`define SWQE_COUNT4 447:432
`define SWQE_STRIDE_SIZE 479:448
`define SWQE_RESERVED 7:7
`define SWQE_INDEX 15:8
`define SWQE_REDUCTION 28:16
`define SWQE_REDUCTION_ENABLE 16:16
`define SWQE_REDUCTION_TYPE 20:17
`define SWQE_REDUCTION_OPERATION 22:21
`define SWQE_REDUCTION_ROUNDING 24:23
`define SWQE_SOLICITED 29:29
`define REQUESTER_LAST_INDEX 597:576
`define REQUESTER_LOCAL_PI 693:672
`define REQUESTER_WQ_TYPE 1008:1007
`define REQUESTER_TRUST 1020:1019
`define REQUESTER_VALID 1023:1023
`define CQE_QPN 23:0
`define CQE_REQUESTER 24:24
`define CQE_VALID 31:31
`define CQE_WQE_INDEX 63:32
`define CQE_TAG 95:64
`define CQE_DATA 127:96
`define PTE_PRESENT 0:0
`define PTE_READ_ONLY 1:1
`define PTE_LAST 11:11
`define PTE_FRAME 63:12

// verilator lint_off UNUSEDPARAM
package hbl;
  localparam int RequesterBits = 1024;
  localparam int ResponderBits = 256;
  localparam int SwqeBytes = 32;
  localparam int SwqeWideBytes = 64;
  localparam int SwqeInlineOffset = 16;
  localparam int CqeBytes = 16;
  localparam int Cqs = 32;
  localparam logic [47:0] HostTables4K = 48'h3157a7c39bff;
  localparam logic [47:0] HostTables64K = 48'h418828c38aff;
  localparam logic [47:0] DeviceTables = 48'h7a7c397ff;
  localparam logic [63:0] DevicePageBytes = 64'h30000000;
  localparam logic [63:0] DeviceVirtualBase = 64'h1001001800000000;
  localparam logic [63:0] DeviceVirtualBytes = 64'hbfee00000000;
  localparam logic [1:0] WqTypeWrite = 2'h1;
  localparam logic [1:0] WqTypeRead = 2'h2;
  localparam logic [1:0] WqTypeRendezvous = 2'h3;
  localparam logic [4:0] OpcodeNop = 5'h0;
  localparam logic [4:0] OpcodeWrite = 5'h2;
  localparam logic [4:0] OpcodeLocalStride = 5'h3;
  localparam logic [4:0] OpcodeStride = 5'h4;
  localparam logic [4:0] OpcodeWriteRendezvous = 5'h5;
  localparam logic [4:0] OpcodeReadRendezvous = 5'h6;
  localparam logic [4:0] OpcodeDualStride = 5'h8;
  localparam logic [3:0] TypeInt8 = 4'h0;
  localparam logic [3:0] TypeInt16 = 4'h1;
  localparam logic [3:0] TypeInt32 = 4'h2;
  localparam logic [3:0] TypeUint8 = 4'h3;
  localparam logic [3:0] TypeUint16 = 4'h4;
  localparam logic [3:0] TypeUint32 = 4'h5;
  localparam logic [3:0] TypeBf16 = 4'h6;
  localparam logic [3:0] TypeFp32 = 4'h7;
  localparam logic [3:0] TypeFp16 = 4'h8;
  localparam logic [3:0] TypeFp16ToFp32 = 4'hc;
  localparam logic [3:0] TypeBf16ToFp32 = 4'hd;
  localparam logic [1:0] VerbNop = 2'h0;
  localparam logic [1:0] VerbWrite = 2'h1;
  localparam logic [1:0] VerbWriteRendezvous = 2'h2;
  localparam logic [1:0] VerbReadRendezvous = 2'h3;
  localparam logic [1:0] CqAppend = 2'h0;
  localparam logic [1:0] CqConsumed = 2'h1;
  localparam logic [1:0] CqSetup = 2'h2;
  localparam logic [7:0] SyndromeDoorbellInvalidQp = 8'h41;
  localparam logic [7:0] SyndromeDoorbellTrust = 8'h42;
  localparam logic [7:0] SyndromeDoorbellIndex = 8'h43;
  localparam logic [7:0] SyndromeDoorbellReadWq = 8'h44;
  localparam logic [7:0] SyndromeOpcodeAbove15 = 8'hb1;
  localparam logic [7:0] SyndromeRendezvousOnWrongWq = 8'h46;
  localparam logic [7:0] SyndromeOpcodeRendezvousWq = 8'h81;
  localparam logic [7:0] SyndromeOpcodeReadWq = 8'h82;
  localparam logic [7:0] SyndromeOpcodeWriteWq = 8'h80;
  localparam logic [7:0] SyndromeWriteEmpty = 8'h84;
  localparam logic [7:0] SyndromeStrideEmpty = 8'h85;
  localparam logic [7:0] SyndromeRendezvousEmpty = 8'h87;
  localparam logic [7:0] SyndromeWriteTooLarge = 8'h88;
  localparam logic [7:0] SyndromeStrideTooLarge = 8'h89;
  localparam logic [7:0] SyndromePeerRingTooSmall = 8'h8a;
  localparam logic [7:0] SyndromeWriteRendezvousSize = 8'h8b;
  localparam logic [7:0] SyndromeReadRendezvousSize = 8'h8c;
  localparam logic [7:0] SyndromeInlineSize = 8'h8d;
  localparam logic [7:0] SyndromeStrideInNarrowWq = 8'h8f;
  localparam logic [7:0] SyndromeReservedBit = 8'h90;
  localparam logic [7:0] SyndromeSendIndex = 8'h91;
  localparam logic [7:0] SyndromeSizeBelowStride = 8'h92;
  localparam logic [7:0] SyndromeWideningMisaligned = 8'h93;
  localparam logic [7:0] SyndromeWideningOpcode = 8'h94;
  localparam logic [7:0] SyndromeReductionNotEnabled = 8'hb4;
  localparam logic [7:0] SyndromeInlineReadRendezvous = 8'hb5;
  localparam logic [7:0] SyndromeInlineOpcode = 8'hba;
  localparam logic [7:0] SyndromeReductionUndefined = 8'hba;
  localparam logic [7:0] SyndromeStrideSizeZero = 8'hbb;
  localparam logic [7:0] SyndromePartialElement = 8'hbb;
  localparam logic [7:0] SyndromeSolicited = 8'hbc;
endpackage
// verilator lint_on UNUSEDPARAM

`endif
