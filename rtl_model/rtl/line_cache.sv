// Recent lines of page table, sixteen entries each, tagged by the addresses that they cover. It
// finds the deepest line on an address' way, from which a walk can start.
module line_cache #(
    parameter int Lines = 16
) (
    input logic clk_i,
    input logic clear_i,

    input logic [10:0] space_i,   // the ASID, and whether these are the device's tables
    input logic [63:0] address_i,

    output logic          found_o,
    output logic [   2:0] found_hop_o,
    input  logic          load_i,       // line_o is the found line from the next cycle on
    output logic [1023:0] line_o,

    input logic          fill_i,        // line_o is the new line from the next cycle on
    input logic [   2:0] fill_hop_i,
    input logic [   5:0] fill_shift_i,  // of the address bits that index its table
    input logic [1023:0] fill_line_i
);
  localparam int Bits = $clog2(Lines);

  logic [1023:0] lines_q[Lines];
  logic [10:0] spaces_q[Lines];
  logic [63:0] addresses_q[Lines];
  logic [5:0] shifts_q[Lines];
  logic [2:0] hops_q[Lines];
  logic [Lines-1:0] valid_q;
  logic [Bits-1:0] found, victim;

  always_comb begin
    found_o = 1'b0;
    found_hop_o = '0;
    found = '0;
    for (int i = 0; i < Lines; i++) begin
      if (valid_q[i] && spaces_q[i] == space_i && hops_q[i] >= found_hop_o &&
          (addresses_q[i] ^ address_i) >> shifts_q[i] < 64'd16) begin
        found_o = 1'b1;
        found_hop_o = hops_q[i];
        found = Bits'(i);
      end
    end
  end

  lru #(
      .Sets(1),
      .Ways(Lines)
  ) u_lru (
      .clk_i,
      .set_i      (1'b0),
      .valid_i    (valid_q),
      .victim_o   (victim),
      .touch_i    (load_i || fill_i),
      .touch_way_i(fill_i ? victim : found)
  );

  always_ff @(posedge clk_i) begin
    if (load_i) line_o <= lines_q[found];
    if (fill_i) begin
      line_o <= fill_line_i;
      lines_q[victim] <= fill_line_i;
      spaces_q[victim] <= space_i;
      addresses_q[victim] <= address_i;
      shifts_q[victim] <= fill_shift_i;
      hops_q[victim] <= fill_hop_i;
      valid_q[victim] <= 1'b1;
    end
    if (clear_i) valid_q <= '0;
  end
endmodule
