// hblsim.h for SystemVerilog, through DPI-C. docs/guides/golden-model.md is the manual.
// A call that the library refuses ends the simulation with $fatal, but for send_frame().
package hblsim_pkg;
  localparam int unsigned ApiVersion = 1;
  // verilator lint_off UNUSEDPARAM
  localparam longint unsigned Forever = '1;
  // verilator lint_on UNUSEDPARAM

  typedef byte unsigned bytes_t[$];

  typedef enum bit [31:0] {
    Frame = 1,
    DmaRead,
    DmaWrite,
    Interrupt,
    RegisterWrite,
    Message,
    CasePassed,
    CaseFailed,
    RegisterRead,
    Retired
  } kind_e;

  // hblsim_event, last member first.
  typedef struct packed {
    bit [31:0] index;
    bit [31:0] qpn;
    bit [31:0] size;
    bit [31:0] port;
    bit [31:0] card;
    kind_e     kind;
    bit [63:0] address;
    bit [63:0] time_ps;
  } event_t;

  import "DPI-C" function int unsigned hblsim_api_version();
  import "DPI-C" function string hblsim_error();
  import "DPI-C" function chandle hblsim_create(string chip, string topology, string settings);
  import "DPI-C" function chandle hblsim_generate_case(string chip, longint unsigned seed);
  import "DPI-C" function chandle hblsim_create_case(string traffic, int unsigned own_cards);
  import "DPI-C" function void hblsim_destroy(chandle sim);
  import "DPI-C" function int hblsim_reset(chandle sim, int unsigned card);
  import "DPI-C" function int hblsim_write_registers(
    chandle sim, int unsigned card, longint unsigned address, chandle from, int unsigned size);
  import "DPI-C" function int hblsim_read_registers(
    chandle sim, int unsigned card, longint unsigned address, chandle into, int unsigned size);
  import "DPI-C" function int hblsim_write_memory(
    chandle sim, int unsigned card, longint unsigned address, chandle from, int unsigned size);
  import "DPI-C" function int hblsim_read_memory(
    chandle sim, int unsigned card, longint unsigned address, chandle into, int unsigned size);
  import "DPI-C" function int hblsim_take_dma(chandle sim, int unsigned card);
  import "DPI-C" function int hblsim_answer_dma(
    chandle sim, int unsigned card, chandle from, int unsigned size);
  import "DPI-C" function int hblsim_fail_dma(chandle sim, int unsigned card);
  import "DPI-C" function int hblsim_take_port(chandle sim, int unsigned card, int unsigned port);
  import "DPI-C" function int hblsim_send_frame(
    chandle sim, int unsigned card, int unsigned port, chandle from, int unsigned size);
  import "DPI-C" function int hblsim_answer_register_read(
    chandle sim, chandle from, int unsigned size);
  import "DPI-C" function int hblsim_raise_interrupt(chandle sim, int unsigned card, int unsigned number);
  import "DPI-C" function int hblsim_retire(
    chandle sim, int unsigned card, int unsigned port, int unsigned qpn, int unsigned index);
  import "DPI-C" function int hblsim_idle(chandle sim);
  import "DPI-C" function int hblsim_run(
    chandle sim, longint unsigned until_ps, output bit [319:0] happened);
  import "DPI-C" function chandle hblsim_event_data(chandle sim);
  import "DPI-C" function longint unsigned hblsim_now(chandle sim);
  import "DPI-C" function longint unsigned hblsim_next_time(chandle sim);
  import "DPI-C" function chandle hblsim_dpi_buffer(int unsigned size);
  import "DPI-C" function void hblsim_dpi_put(
    chandle buffer, int unsigned index, byte unsigned value);
  import "DPI-C" function byte unsigned hblsim_dpi_get(chandle buffer, int unsigned index);

  function automatic void check(int status);
    if (status < 0) $fatal(1, "hblsim: %s", hblsim_error());
  endfunction

  function automatic chandle checked(chandle result);
    if (hblsim_api_version() < ApiVersion) $fatal(1, "hblsim: the library is too old");
    check(result == null ? -1 : 0);
    return result;
  endfunction

  function automatic chandle to_c(bytes_t data);
    chandle buffer = hblsim_dpi_buffer(data.size());
    foreach (data[i]) hblsim_dpi_put(buffer, i, data[i]);
    return buffer;
  endfunction

  function automatic bytes_t from_c(chandle buffer, int unsigned size);
    bytes_t data;
    data.delete();
    for (int unsigned i = 0; i < size; i++) data.push_back(hblsim_dpi_get(buffer, i));
    return data;
  endfunction

  function automatic string text_from_c(chandle buffer);
    string text = "";
    byte unsigned letter = hblsim_dpi_get(buffer, 0);
    for (int unsigned i = 1; letter != 0; i++) begin
      text   = {text, string'(letter)};
      letter = hblsim_dpi_get(buffer, i);
    end
    return text;
  endfunction

  function automatic string generate_case(string chip, longint unsigned seed);
    return text_from_c(checked(hblsim_generate_case(chip, seed)));
  endfunction

  // Takes what hblsim_create() or hblsim_create_case() returns.
  class simulation;
    local chandle sim;
    local int unsigned event_size;

    function new(chandle created);
      sim = checked(created);
    endfunction

    function void destroy();
      hblsim_destroy(sim);
      sim = null;
    endfunction

    function void reset(int unsigned card);
      check(hblsim_reset(sim, card));
    endfunction

    function void write_registers(int unsigned card, longint unsigned address, bytes_t data);
      check(hblsim_write_registers(sim, card, address, to_c(data), data.size()));
    endfunction

    function bytes_t read_registers(int unsigned card, longint unsigned address, int unsigned size);
      chandle buffer = hblsim_dpi_buffer(size);
      check(hblsim_read_registers(sim, card, address, buffer, size));
      return from_c(buffer, size);
    endfunction

    function void write_memory(int unsigned card, longint unsigned address, bytes_t data);
      check(hblsim_write_memory(sim, card, address, to_c(data), data.size()));
    endfunction

    function bytes_t read_memory(int unsigned card, longint unsigned address, int unsigned size);
      chandle buffer = hblsim_dpi_buffer(size);
      check(hblsim_read_memory(sim, card, address, buffer, size));
      return from_c(buffer, size);
    endfunction

    function void take_dma(int unsigned card);
      check(hblsim_take_dma(sim, card));
    endfunction

    function void answer_read(int unsigned card, bytes_t data);
      check(hblsim_answer_dma(sim, card, to_c(data), data.size()));
    endfunction

    function void answer_write(int unsigned card);
      check(hblsim_answer_dma(sim, card, null, 0));
    endfunction

    function void fail_dma(int unsigned card);
      check(hblsim_fail_dma(sim, card));
    endfunction

    function void take_port(int unsigned card, int unsigned port);
      check(hblsim_take_port(sim, card, port));
    endfunction

    // 0 if the frame is malformed, which may be the design's doing; hblsim_error() says how.
    function bit send_frame(int unsigned card, int unsigned port, bytes_t frame);
      return hblsim_send_frame(sim, card, port, to_c(frame), frame.size()) == 0;
    endfunction

    function void answer_register_read(bytes_t answer);
      check(hblsim_answer_register_read(sim, to_c(answer), answer.size()));
    endfunction

    function void raise_interrupt(int unsigned card, int unsigned number);
      check(hblsim_raise_interrupt(sim, card, number));
    endfunction

    function void retire(int unsigned card, int unsigned port, int unsigned qpn, int unsigned index);
      check(hblsim_retire(sim, card, port, qpn, index));
    endfunction

    function void idle();
      check(hblsim_idle(sim));
    endfunction

    // 0 if nothing happens up to and including `until_ps`.
    function bit run(longint unsigned until_ps, output event_t happened);
      int status = hblsim_run(sim, until_ps, happened);
      check(status);
      event_size = happened.size;
      return status == 1;
    endfunction

    // These two are of the event that run() has just given.
    function bytes_t data();
      return from_c(hblsim_event_data(sim), event_size);
    endfunction

    function string text();
      return text_from_c(hblsim_event_data(sim));
    endfunction

    function longint unsigned now();
      return hblsim_now(sim);
    endfunction

    function longint unsigned next_time();
      return hblsim_next_time(sim);
    endfunction
  endclass
endpackage
