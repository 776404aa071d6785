// Plays a stress case on two cards. Every frame between them goes through the design, and the bench
// serves their DMA. Takes +chip=NAME and +seed=N; +spoil changes the payload that reaches memory.
module cable_bench;
  import hblsim_pkg::*;

  localparam int Bytes = 128;
  localparam int Ports = 24;
  localparam longint unsigned HalfPeriod = 250;  // ps

  typedef struct packed {
    logic               valid;
    logic               last;
    logic [5:0]         dest;   // the card, then its port
    logic [Bytes-1:0]   keep;
    logic [8*Bytes-1:0] data;
  } beat_t;

  logic clk = 0;
  beat_t in = '0, out;
  stream_stage #(.Bytes(Bytes)) dut (
      .clk_i(clk),
      .in_valid_i(in.valid), .in_last_i(in.last), .in_dest_i(in.dest),
      .in_keep_i(in.keep), .in_data_i(in.data),
      .out_valid_o(out.valid), .out_last_o(out.last), .out_dest_o(out.dest),
      .out_keep_o(out.keep), .out_data_o(out.data)
  );

  simulation sim;
  logic [$bits(beat_t)-1:0] to_design[$];
  bytes_t from_design;
  int frames = 0, accesses = 0;
  bit passed = 0;

  function automatic void queue_frame(logic [5:0] dest, bytes_t frame);
    beat_t beat = '0;
    foreach (frame[i]) begin
      beat.keep[i%Bytes] = 1;
      beat.data[8*(i%Bytes)+:8] = frame[i];
      beat.last = i == frame.size() - 1;
      if (!beat.last && i % Bytes != Bytes - 1) continue;
      beat.valid = 1;
      beat.dest  = dest;
      to_design.push_back(beat);
      beat = '0;
    end
  endfunction

  function automatic void take_beat();
    for (int i = 0; i < Bytes; i++) if (out.keep[i]) from_design.push_back(out.data[8*i+:8]);
    if (!out.last) return;
    if (!sim.send_frame(32'(out.dest[5]), 32'(out.dest[4:0]), from_design)) begin
      $fatal(1, "the design sent a bad frame: %s", hblsim_error());
    end
    from_design.delete();
    frames++;
  endfunction

  function automatic void handle(event_t e);
    bytes_t data;
    case (e.kind)
      Frame: begin
        data = sim.data();
        queue_frame({~e.card[0], e.port[4:0]}, data);
      end
      DmaRead: begin
        data = sim.read_memory(e.card, e.address, e.size);
        sim.answer_read(e.card, data);
        accesses++;
      end
      DmaWrite: begin
        data = sim.data();
        if ($test$plusargs("spoil") && e.size > 64) data[0] = ~data[0];
        sim.write_memory(e.card, e.address, data);
        sim.answer_write(e.card);
        accesses++;
      end
      CasePassed: passed = 1;
      CaseFailed: $fatal(1, "the case failed: %s", sim.text());
      default: ;
    endcase
  endfunction

  initial begin
    string chip = "gaudi2";
    longint unsigned seed = 1, idle;
    event_t e;
    void'($value$plusargs("chip=%s", chip));
    void'($value$plusargs("seed=%d", seed));
    sim = new(hblsim_create_case(generate_case(chip, seed), 0));
    for (int card = 0; card < 2; card++) begin
      sim.take_dma(card);
      for (int port = 0; port < Ports; port++) sim.take_port(card, port);
    end

    while (!passed) begin
      if (sim.run($time, e)) begin
        handle(e);
      end else if (to_design.size() == 0 && !out.valid) begin
        // The design is idle, so its clock may stop until the cards next do something.
        idle = sim.next_time() - $time;
        #(idle);
      end else begin
        if (out.valid) take_beat();
        in = '0;
        if (to_design.size() != 0) in = to_design.pop_front();
        #(HalfPeriod) clk = 1;
        #(HalfPeriod) clk = 0;
      end
    end
    $display("the case passed, with %0d frames and %0d accesses to memory", frames, accesses);
    sim.destroy();
    $finish;
  end
endmodule
