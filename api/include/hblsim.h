// hblsim as a golden model: cards that another testbench drives, and whose clock it steps.
// docs/guides/golden-model.md is the manual.
//
// A function that fails returns -1 or null, and hblsim_error() says why. Any thread may call, and
// calls run one at a time. Times are in picoseconds.
#ifndef HBLSIM_H
#define HBLSIM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// A later version only adds functions and kinds of event.
#define HBLSIM_API_VERSION 1
#define HBLSIM_FOREVER UINT64_MAX

// Cards and their cables, with a clock and host memories of their own.
typedef struct hblsim_instance hblsim_instance;

enum hblsim_event_kind {
  HBLSIM_FRAME = 1,       // its last bit leaves `port`, which the caller has taken
  HBLSIM_DMA_READ,        // of `size` bytes at bus address `address`; it has no data
  HBLSIM_DMA_WRITE,       // both wait for an answer, and come only from a card whose DMA is taken
  HBLSIM_INTERRUPT,       // `address` is the vector
  HBLSIM_REGISTER_WRITE,  // by a case's driver, at `address`
  HBLSIM_MESSAGE,         // a line of the log, such as a warning
  HBLSIM_CASE_PASSED,
  HBLSIM_CASE_FAILED,    // the data says which check failed, and how
  HBLSIM_REGISTER_READ,  // by a case's driver, of the caller's own card; it waits for an answer
  HBLSIM_RETIRED,        // `port` has finished with entry `index` of QP `qpn`
};

typedef struct hblsim_event {
  uint64_t time_ps;
  uint64_t address;
  uint32_t kind;
  uint32_t card;
  uint32_t port;
  uint32_t size;
  uint32_t qpn;
  uint32_t index;
} hblsim_event;

uint32_t hblsim_api_version(void);
// Why this thread's last failed call failed.
const char* hblsim_error(void);

// `chip` is "gaudi2", "gaudi3" or "next". `topology` is a topology file, and `settings` holds
// KEY=VALUE words between blanks. Null or empty gives gaudi2, two cards, and the defaults.
hblsim_instance* hblsim_create(const char* chip, const char* topology, const char* settings);
// The traffic file that `hblsim stress` makes of a seed. It lasts until this thread's next such
// call.
const char* hblsim_generate_case(const char* chip, uint64_t seed);
// Two cards on which hblsim's driver plays the text of a traffic file as time is stepped. The
// stress reference judges the outcome, in a last event. Bit n of `own_cards` puts a card of the
// caller's in the place of card n.
hblsim_instance* hblsim_create_case(const char* traffic, uint32_t own_cards);
void hblsim_destroy(hblsim_instance* sim);
int hblsim_reset(hblsim_instance* sim, uint32_t card);

// formats/registers.h is the map. A block is written whole.
int hblsim_write_registers(hblsim_instance* sim, uint32_t card, uint64_t address, const void* from,
                           uint32_t size);
int hblsim_read_registers(hblsim_instance* sim, uint32_t card, uint64_t address, void* into,
                          uint32_t size);

// The card's host memory or its HBM, by bus address.
int hblsim_write_memory(hblsim_instance* sim, uint32_t card, uint64_t address, const void* from,
                        uint32_t size);
int hblsim_read_memory(hblsim_instance* sim, uint32_t card, uint64_t address, void* into,
                       uint32_t size);

// From now on the card's DMA comes as events, one access at a time, and touches no memory.
int hblsim_take_dma(hblsim_instance* sim, uint32_t card);
// Ends the access, now or at any later time. A read needs its bytes, and a write none.
int hblsim_answer_dma(hblsim_instance* sim, uint32_t card, const void* from, uint32_t size);
// Ends it with an error, which is a bus fault.
int hblsim_fail_dma(hblsim_instance* sim, uint32_t card);

// From now on the frames that the port sends come as events. Its cable still brings it others.
int hblsim_take_port(hblsim_instance* sim, uint32_t card, uint32_t port);
// The last bit of an Ethernet frame, with no FCS, reaches the port now. Fails if the frame is not
// one that a card could have sent, as when its ICRC is wrong.
int hblsim_send_frame(hblsim_instance* sim, uint32_t card, uint32_t port, const void* from,
                      uint32_t size);

// What the caller's own card does in a case. Its DMA is hblsim_read_memory() and
// hblsim_write_memory().
int hblsim_answer_register_read(hblsim_instance* sim, const void* from, uint32_t size);
int hblsim_raise_interrupt(hblsim_instance* sim, uint32_t card, uint32_t vector);
// For each WQE that it has finished with, whether or not that signals.
int hblsim_retire(hblsim_instance* sim, uint32_t card, uint32_t port, uint32_t qpn, uint32_t index);
// They all have no work and no timer left. That holds until they get a register write or a frame.
int hblsim_idle(hblsim_instance* sim);

// Runs to the next event, and returns 1 with the clock at it. If there is none up to and including
// `until_ps`, returns 0 with the clock there; with HBLSIM_FOREVER, at the last thing that happened.
int hblsim_run(hblsim_instance* sim, uint64_t until_ps, hblsim_event* event);
// The `size` bytes of the last event, and a zero after them. They last until the next run.
const void* hblsim_event_data(hblsim_instance* sim);
uint64_t hblsim_now(hblsim_instance* sim);
// Nothing happens before this time unless the caller acts. HBLSIM_FOREVER if nothing is left.
uint64_t hblsim_next_time(hblsim_instance* sim);

// For hblsim_pkg.sv, because DPI has no portable way to pass an array of any length. The buffer is
// this thread's, and lasts until it asks for another.
void* hblsim_dpi_buffer(uint32_t size);
void hblsim_dpi_put(void* buffer, uint32_t index, uint8_t value);
uint8_t hblsim_dpi_get(const void* buffer, uint32_t index);

#ifdef __cplusplus
}
#endif

#endif
