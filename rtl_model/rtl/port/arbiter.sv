// Passes on the lowest-numbered of several channels.
module arbiter #(
    parameter int Count = 2,
    parameter int Width = 8
) (
    input  logic [      Count-1:0] valid_i,
    output logic [      Count-1:0] ready_o,
    input  logic [Count*Width-1:0] data_i,
    input  logic                   ready_i,
    output logic [      Width-1:0] data_o,
    output logic [            2:0] number_o
);
  always_comb begin
    number_o = '0;
    data_o   = data_i[Width-1:0];
    for (int i = Count - 1; i >= 0; i--) begin
      if (valid_i[i]) {number_o, data_o} = {3'(i), data_i[i*Width+:Width]};
    end
  end

  assign ready_o = Count'(ready_i) << number_o;
endmodule
