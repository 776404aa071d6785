`include "nic.svh"

// Cuts jobs at each 4 KiB of address, as AXI's bursts must be, and has the MMU translate the pieces,
// in the order asked.
module translator (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic         set_up_i,
    input  logic         set_roots_i,
    input  logic         invalidate_i,
    output logic         invalidate_ready_o,
    input  logic [  9:0] asid_i,
    input  logic [127:0] args_i,

    // By nic::For*.
    input  logic [     4:0] job_valid_i,
    output logic [     4:0] job_ready_o,
    input  logic [5*88-1:0] jobs_i,
    output logic [     4:0] piece_valid_o,
    input  logic [     4:0] piece_ready_i,
    output nic::piece_t     piece_o,

    output logic          read_valid_o,
    input  logic          read_ready_i,
    output logic [  63:0] read_address_o,
    input  logic          line_valid_i,
    input  logic [1023:0] line_data_i,

    output logic        fault_o,
    output logic [74:0] fault_place_o,
    output logic        hit_o,
    output logic        miss_o
);
  logic host_64k_q;
  logic [3:0] set_mask_q;
  logic [127:0] roots_q[1024];
  logic [1023:0] rooted_q;

  nic::job_t offer, job;
  logic [2:0] offerer, client;
  logic jobs_ready, has_job, moves, last;

  arbiter #(.Count(5), .Width($bits(job))) u_clients (
      .valid_i(job_valid_i), .ready_o(job_ready_o), .data_i(jobs_i),
      .ready_i(jobs_ready), .data_o(offer), .number_o(offerer)
  );

  queue #(.Width(3 + $bits(job)), .Depth(128)) u_jobs (
      .clk_i, .rst_ni,
      .valid_i(job_valid_i != '0), .ready_o(jobs_ready), .data_i({offerer, offer}),
      .valid_o(has_job), .ready_i(moves && last), .data_o({client, job})
  );

  logic [13:0] done_q, to_edge, bytes;
  logic [63:0] address, bus_address;
  logic [127:0] roots;
  logic direct, writes, asked_q, asks, mmu_ready, mmu_busy, answered, fault, hit;

  assign address = job.address + 64'(done_q);
  assign to_edge = 14'd4096 - 14'(address[11:0]);
  assign last = job.bytes - done_q <= to_edge;
  assign bytes = last ? job.bytes - done_q : to_edge;
  assign direct = job.asid == '0 || address - hbl::SramBase < hbl::SramBytes;
  assign writes = client >= nic::ForArrivals;
  assign roots = rooted_q[job.asid] ? roots_q[job.asid] : '0;
  assign asks = has_job && !direct && !asked_q && !invalidate_i;
  assign invalidate_ready_o = mmu_ready;

  // verilator lint_off PINCONNECTEMPTY
  mmu u_mmu (
      .clk_i,
      .rst_ni,
      .busy_o           (mmu_busy),
      .gaudi3_i         (1'b0),
      .host_64k_i       (host_64k_q),
      .set_mask_i       (set_mask_q),
      .req_valid_i      (asks || invalidate_i),
      .req_ready_o      (mmu_ready),
      .req_invalidate_i (invalidate_i),
      .req_asid_i       (invalidate_i ? asid_i : job.asid),
      .req_address_i    (invalidate_i ? `ARG(0, 64) : address),
      .req_bytes_i      (`ARG(1, 64)),
      .req_write_i      (writes),
      .req_host_root_i  (roots[63:0]),
      .req_device_root_i(roots[127:64]),
      .rsp_valid_o      (answered),
      .rsp_ready_i      (piece_ready_i[client]),
      .rsp_fault_o      (fault),
      .rsp_hit_o        (hit),
      .rsp_address_o    (bus_address),
      .rsp_bytes_o      (),
      .read_valid_o,
      .read_ready_i,
      .read_address_o,
      .line_valid_i,
      .line_ready_o     (),
      .line_data_i
  );
  // verilator lint_on PINCONNECTEMPTY

  assign piece_valid_o = has_job && (direct || answered) ? 5'd1 << client : '0;
  assign piece_o = {!direct && fault, direct ? address : bus_address, 6'(nic::beats(address[5:0], bytes) - 8'd1)};
  assign moves = (piece_valid_o & piece_ready_i) != '0;
  assign fault_o = moves && !direct && fault;
  assign fault_place_o = {writes, job.asid, address};
  assign {hit_o, miss_o} = {2{moves && !direct}} & {hit, !hit};
  assign busy_o = moves || (mmu_busy && !answered);

  always_ff @(posedge clk_i) begin
    if (asks && mmu_ready) asked_q <= 1'b1;
    if (moves) {asked_q, done_q} <= {1'b0, last ? 14'b0 : done_q + bytes};
    if (set_up_i) {host_64k_q, set_mask_q} <= {`ARG(0, 1), `ARG(1, 4)};
    if (set_roots_i) begin
      roots_q[asid_i]  <= args_i;
      rooted_q[asid_i] <= 1'b1;
    end
    if (!rst_ni) begin
      {asked_q, done_q, host_64k_q, set_mask_q} <= 20'hF;
      rooted_q <= '0;
    end
  end
endmodule
