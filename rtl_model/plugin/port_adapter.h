// What joins hblsim to the registers of a whole port in RTL. hblsim decodes what the driver and the
// programs write to the card, and the adapter programs its design to match, over AXI4-Lite. A
// plug-in that exports no adapter gets the one for our register map. This header is C.
#pragma once

#include <stdint.h>

#define HBLSIM_PORT_ADAPTER_VERSION 1
// The symbol that a plug-in exports, which is declared at the end.
#define HBLSIM_PORT_ADAPTER_ENTRY_NAME "hblsim_port_adapter_entry"

// Addresses of MAC and IP have their first byte highest.
struct hblsim_port_setup {
  uint64_t mac, ipv4;
  uint64_t ecn_capable;
  uint64_t check_indices;  // of each WQE against its slot
  uint64_t timeout_retry_limit, nak_retry_limit;
  // Zeroed HBM that the design may keep its contexts in: 128 and 32 bytes for each QP.
  uint64_t requester_table, responder_table, qp_count;
  // The model's parameters, for a design that can follow them.
  uint64_t context_cache_entries, prefetch_entries;
};

// A QP's ring starts at base + QPN * stride, under the ASID in its context.
struct hblsim_port_work_queues {
  uint64_t send_base, send_stride, receive_base, receive_stride;
};

// 16-byte entries that the design fills, each followed by a write of the free-running 32-bit
// producer index. Setting it up restarts the indices. ASID 0 means bus addresses, here and below.
struct hblsim_port_ring {
  uint64_t enabled, asid, address, entries, pi_address;
};

struct hblsim_port_fifo {
  uint64_t enabled, ci_asid, ci_address;
};

struct hblsim_port_tunnel {
  uint64_t udp_port;  // 0: the header follows IPv4 directly, under `ip_protocol`
  uint64_t ip_protocol;
  uint64_t header_bytes;  // 0: there is no such tunnel
  uint8_t header[32];
};

struct hblsim_port_requester {
  uint64_t valid, error, secured;
  uint64_t destination_mac, destination_ip, destination_qpn, priority, tunnelled, tunnel;
  uint64_t remote_key, asid, cq;
  uint64_t wq_type;  // 1 for writes
  uint64_t wide_entries, last_index, log_peer_ring;
  uint64_t mtu;                // log2(bytes) - 10
  uint64_t timer_granularity;  // the timeout is 4 us << this; 0 for none
  uint64_t scheduler_queue;    // its low two bits are the priority of its turns
  uint64_t burst, ack_request_frequency;
  uint64_t window_mode;  // 0 for no window, 1 if round trips are measured, 2 for a fixed one
  uint64_t window, back_pressure;
  uint64_t pi, execution_index, ci;
  uint64_t next_psn, first_unsent_psn, oldest_unacked_psn, sending_base_psn, completing_base_psn;
  uint64_t completing_psns, psns_since_ack_request, nak_retries, timeout_retries;
};

struct hblsim_port_responder {
  uint64_t valid;
  uint64_t state;  // 0 open, 1 closed, 2 after a gap, 3 in error
  uint64_t destination_mac, destination_ip, destination_qpn, priority, tunnelled, tunnel;
  uint64_t local_key, asid, cq, expected_psn, ecn_count;
};

// Totals since reset, of what cannot be seen on the buses.
struct hblsim_port_counters {
  uint64_t timeouts, stale_acks, context_hits, context_misses, tlb_hits, tlb_misses, mmu_faults;
};

// What hblsim does for an adapter. Each function takes `self` first, and returns at once.
struct hblsim_port_host {
  void* self;
  // One whole word of the AXI4-Lite bus. Writes keep their order, and so do reads.
  void (*write)(void* self, uint64_t address, uint64_t data);
  void (*read)(void* self, uint64_t address, void (*done)(void* argument, uint64_t data),
               void* argument);
  // Interrupts the driver, because the event queue has new entries in memory.
  void (*announce_events)(void* self);
  void (*report_mmu_fault)(void* self, uint32_t asid, uint64_t address, int write);
  void (*report_counters)(void* self, const struct hblsim_port_counters* totals);
  // Ends the run. `what` is something that the design cannot do, such as "reductions".
  void (*refuse)(void* self, const char* what);
  // hblsim calls interrupt() again only after this.
  void (*end_interrupt)(void* self);
};

// Any function but the first two may be null.
struct hblsim_port_adapter {
  uint32_t version;
  // `host` outlives the adapter.
  void* (*create)(const struct hblsim_port_host* host);
  void (*destroy)(void* adapter);

  void (*set_up_port)(void* adapter, const struct hblsim_port_setup* setup);
  void (*set_up_work_queues)(void* adapter, const struct hblsim_port_work_queues* queues);
  void (*set_up_event_queue)(void* adapter, const struct hblsim_port_ring* ring);
  void (*set_up_cq)(void* adapter, uint32_t cq, const struct hblsim_port_ring* ring);
  void (*set_up_fifo)(void* adapter, uint32_t fifo, const struct hblsim_port_fifo* setup);
  void (*set_up_tunnel)(void* adapter, uint32_t tunnel, const struct hblsim_port_tunnel* setup);
  // Only the fields that are not 0 in `changed` change.
  void (*write_requester)(void* adapter, uint32_t qpn, const struct hblsim_port_requester* fields,
                          const struct hblsim_port_requester* changed);
  void (*write_responder)(void* adapter, uint32_t qpn, const struct hblsim_port_responder* fields,
                          const struct hblsim_port_responder* changed);

  void (*set_up_mmu)(void* adapter, uint64_t host_page_bytes, uint64_t tlb_entries);
  // The bus addresses of an ASID's first tables; 0 for none.
  void (*set_page_table_roots)(void* adapter, uint32_t asid, uint64_t host, uint64_t device);
  // Drops the ASID's translations in the range, and all cached page tables.
  void (*invalidate)(void* adapter, uint32_t asid, uint64_t address, uint64_t bytes);

  // The programs' stores.
  void (*doorbell)(void* adapter, uint32_t fifo, uint32_t qpn, uint32_t pi);
  void (*cq_consumed)(void* adapter, uint32_t cq, uint32_t ci);

  // For the design's event queue.
  void (*link_changed)(void* adapter, int up);
  // irq_o is high.
  void (*interrupt)(void* adapter);
  // The design has done some work and come to rest, which is the time to report its counters.
  void (*at_rest)(void* adapter);
};

#ifdef __cplusplus
extern "C"
#endif
    __attribute__((visibility("default"))) const struct hblsim_port_adapter*
    hblsim_port_adapter_entry(void);
