// Assertions on clk_i, off during reset. Synthesis never sees them.
`ifndef HBL_ASSERTIONS_SVH
`define HBL_ASSERTIONS_SVH

`ifndef SYNTHESIS
`define HBL_ASSERT(name, rule) \
  name: assert property (@(posedge clk_i) disable iff (!rst_ni) rule);
`else
`define HBL_ASSERT(name, rule)
`endif

// What is offered on a channel stays put until it is taken.
`define HBL_ASSERT_HELD(name, valid, ready, data) \
  `HBL_ASSERT(name, valid && !ready |=> valid && $stable(data))

`endif
