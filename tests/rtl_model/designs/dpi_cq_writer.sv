// The example's CQ writer, which also tells C of each cycle in which it writes.
bind my_cq_writer dpi_monitor monitor (.clk_i, .writes_i(write_valid_o && write_ready_i));

module dpi_monitor (
    input logic clk_i,
    input logic writes_i
);
  import "DPI-C" context function void note_write();
  export "DPI-C" function writes_so_far;

  int writes = 0;
  function automatic int writes_so_far();
    return writes;
  endfunction

  always @(posedge clk_i) begin
    if (writes_i) begin
      writes <= writes + 1;
      note_write();
    end
  end
endmodule
