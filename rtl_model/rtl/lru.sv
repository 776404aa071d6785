// Picks the way of a set to replace: an empty one, or else the least recently used.
module lru #(
    parameter int Sets = 2,
    parameter int Ways = 4
) (
    input  logic                                     clk_i,
    input  logic [(Sets > 1 ? $clog2(Sets) : 1)-1:0] set_i,
    input  logic [                         Ways-1:0] valid_i,
    output logic [                 $clog2(Ways)-1:0] victim_o,
    input  logic                                     touch_i,
    input  logic [                 $clog2(Ways)-1:0] touch_way_i
);
  localparam int WayBits = $clog2(Ways);

  // Bit c of row r: way r was used after way c. It needs no reset, because it decides nothing
  // until every way of the set has been touched.
  logic [Ways*Ways-1:0] newer_q[Sets];
  logic [Ways*Ways-1:0] newer, touched_row;
  logic [Ways-1:0] touched;

  assign newer = newer_q[set_i];
  assign touched = Ways'(1) << touch_way_i;
  assign touched_row = (Ways * Ways)'({Ways{1'b1}}) << (touch_way_i * Ways);

  always_comb begin
    victim_o = '0;
    for (int way = Ways - 1; way >= 0; way--) begin
      if (&valid_i ? newer[way*Ways+:Ways] == '0 : !valid_i[way]) victim_o = WayBits'(way);
    end
  end

  always_ff @(posedge clk_i) begin
    if (touch_i) newer_q[set_i] <= (newer | touched_row) & ~{Ways{touched}};
  end
endmodule
