/*
 * Direct verbs for Intel Gaudi NICs: what a program needs to drive the queues itself.
 *
 * Functions that return int give 0 or a positive errno; those that return a pointer give NULL and
 * set errno. On a device of another kind, all but hbldv_is_supported fail with EOPNOTSUPP.
 * Port numbers are those of verbs, and count from 1.
 *
 * There are two ABIs: the one that Intel proposed upstream, and the one that it ships (release
 * 1.21). The <infiniband/verbs.h> of the shipping tree defines HBLDV_SHIPPING, and so chooses.
 */
#ifndef INFINIBAND_HBLDV_H
#define INFINIBAND_HBLDV_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A value for ibv_qp_attr.path_mtu, one past IBV_MTU_4096. */
#define HBL_IB_MTU_8192 6

#define HBLDV_USER_BP_OFFS_MAX 16
#ifdef HBLDV_SHIPPING
#define HBLDV_FNA_CMPL_ADDR_NUM 2
#else
#define HBLDV_PORT_EX_ATTR_RESERVED0_NUM 2
#endif

/* ---- Devices ---- */

struct hbldv_ucontext_attr {
  uint64_t ports_mask; /* bit n is port n; 0 selects all */
  int core_fd;         /* the card's /dev/accel/accelN; it stays the caller's to close */
};

enum hbldv_device_attr_caps {
  HBLDV_DEVICE_ATTR_CAP_CC = 1 << 0, /* congestion control */
#ifdef HBLDV_SHIPPING
  HBLDV_DEVICE_ATTR_CAP_COLL = 1 << 1 /* collective QPs */
#endif
};

struct hbldv_device_attr {
  uint64_t caps; /* enum hbldv_device_attr_caps */
#ifdef HBLDV_SHIPPING
  uint8_t num_ports;       /* of this context */
  uint64_t ext_ports_mask; /* the card's external ports; bit n is port n */
  uint64_t hw_ports_mask;  /* the card's ports; bit n is hardware port n, which is port n + 1 */
#else
  uint64_t ports_mask; /* the ports of this context */
#endif
};

bool hbldv_is_supported(struct ibv_device* device);

/* Opens a context whose ports await hbldv_set_port_ex. A NULL attr acts as ibv_open_device. */
struct ibv_context* hbldv_open_device(struct ibv_device* device, struct hbldv_ucontext_attr* attr);

int hbldv_query_device(struct ibv_context* context, struct hbldv_device_attr* attr);

/* ---- Ports ---- */

enum hbldv_port_ex_caps {
  HBLDV_PORT_CAP_ADVANCED = 1 << 0, /* rendezvous, back-pressure, congestion queues */
#ifndef HBLDV_SHIPPING
  HBLDV_PORT_CAP_ADAPTIVE_TIMEOUT = 1 << 1
#endif
};

enum hbldv_mem_id { HBLDV_MEM_HOST = 1, HBLDV_MEM_DEVICE = 2 };

enum hbldv_wq_array_type {
  HBLDV_WQ_ARRAY_TYPE_GENERIC = 0,
#ifdef HBLDV_SHIPPING
  HBLDV_WQ_ARRAY_TYPE_COLLECTIVE = 1,
  HBLDV_WQ_ARRAY_TYPE_SCALE_OUT_COLLECTIVE = 2,
#else
  HBLDV_WQ_ARRAY_TYPE_RESERVED1 = 1,
  HBLDV_WQ_ARRAY_TYPE_RESERVED2 = 2,
  HBLDV_WQ_ARRAY_TYPE_RESERVED3 = 3,
  HBLDV_WQ_ARRAY_TYPE_RESERVED4 = 4,
#endif
  HBLDV_WQ_ARRAY_TYPE_MAX = 5
};

enum hbldv_swq_granularity { HBLDV_SWQE_GRAN_32B = 0, HBLDV_SWQE_GRAN_64B = 1 };

struct hbldv_wq_array_attr {
  uint32_t max_num_of_wqs;        /* in the generic array, WQ 0 is the driver's */
  uint32_t max_num_of_wqes_in_wq; /* a power of two */
  enum hbldv_mem_id mem_id;
  enum hbldv_swq_granularity swq_granularity;
};

struct hbldv_port_ex_attr {
  struct hbldv_wq_array_attr wq_arr_attr[HBLDV_WQ_ARRAY_TYPE_MAX];
  uint64_t caps;                                  /* enum hbldv_port_ex_caps */
  uint32_t qp_wq_bp_offs[HBLDV_USER_BP_OFFS_MAX]; /* where back-pressure is signalled; 0 for off */
#ifdef HBLDV_SHIPPING
  uint32_t atomic_fna_fifo_offs[HBLDV_FNA_CMPL_ADDR_NUM]; /* for fetch-add result slots 1 and 3 */
  uint32_t port_num;
  uint8_t atomic_fna_mask_size; /* 0 turns those addresses off */
#else
  uint32_t reserved0[HBLDV_PORT_EX_ATTR_RESERVED0_NUM];
  uint32_t port_num;
  uint8_t reserved1;
#endif
};

struct hbldv_query_port_attr {
  uint32_t max_num_of_qps;
  uint32_t num_allocated_qps;
  uint32_t max_allocated_qp_num;
  uint32_t max_cq_size; /* bytes */
#ifdef HBLDV_SHIPPING
  uint32_t max_num_of_scale_out_coll_qps;
  uint32_t max_num_of_coll_qps;
  uint32_t base_scale_out_coll_qp_num; /* the first id of each kind */
  uint32_t base_coll_qp_num;
  uint32_t coll_qps_offset; /* added to an id, it gives the QP's number on this port */
#else
  uint32_t reserved0;
  uint32_t reserved1;
  uint32_t reserved2;
  uint32_t reserved3;
  uint32_t reserved4;
#endif
  uint8_t advanced;
  uint8_t max_num_of_cqs;
  uint8_t max_num_of_usr_fifos;
  uint8_t max_num_of_encaps;
  uint8_t nic_macro_idx;
  uint8_t nic_phys_port_idx;
};

/* Once for each port and context, before the port's first CQ, FIFO or QP. */
int hbldv_set_port_ex(struct ibv_context* context, struct hbldv_port_ex_attr* attr);

int hbldv_query_port(struct ibv_context* context, uint32_t port_num,
                     struct hbldv_query_port_attr* attr);

/* ---- Completion queues ---- */

enum hbldv_cq_type { HBLDV_CQ_TYPE_QP = 0, HBLDV_CQ_TYPE_CC = 1 };

struct hbldv_cq_attr {
  uint8_t port_num;
  enum hbldv_cq_type cq_type;
};

struct hbldv_query_cq_attr {
  struct ibv_cq* ibvcq;
  void* mem_cpu_addr;  /* the ring */
  void* pi_cpu_addr;   /* the producer index, which the NIC writes */
  void* regs_cpu_addr; /* the page that holds the consumer index register */
  uint32_t cq_size;    /* of the ring's mapping, in bytes */
  uint32_t cq_num;
  uint32_t regs_offset; /* of that register, in bytes */
  enum hbldv_cq_type cq_type;
};

/* A CQ on one port, with cqe rounded up to a power of two. Free it with ibv_destroy_cq. */
struct ibv_cq* hbldv_create_cq(struct ibv_context* context, int cqe,
                               struct ibv_comp_channel* channel, int comp_vector,
                               struct hbldv_cq_attr* attr);

/* A CQ from ibv_create_cq spans all ports, and shows no addresses here. */
int hbldv_query_cq(struct ibv_cq* cq, struct hbldv_query_cq_attr* attr);

/* No function uses these three; they let existing sources compile. */
struct hbldv_cq {
  struct ibv_cq* ibvcq;
  void* mem_cpu_addr;
  void* pi_cpu_addr;
  void* regs_cpu_addr;
  uint32_t cq_size;
  uint32_t cq_num;
  uint32_t regs_offset;
};

struct hbldv_cc_cq_attr {
  uint32_t port_num;
  uint32_t num_of_cqes;
};

struct hbldv_cc_cq {
  void* mem_cpu_addr;
  void* pi_cpu_addr;
  size_t cqe_size;
  uint32_t num_of_cqes;
};

/* ---- Queue pairs ---- */

enum hbldv_qp_caps {
  HBLDV_QP_CAP_LOOPBACK = 1 << 0,
  HBLDV_QP_CAP_CONG_CTRL = 1 << 1,
  HBLDV_QP_CAP_COMPRESSION = 1 << 2,
  HBLDV_QP_CAP_ENCAP = 1 << 4,
#ifdef HBLDV_SHIPPING
  HBLDV_QP_CAP_SACK = 1 << 3,   /* refused: its packets are not public */
  HBLDV_QP_CAP_COLL = 1 << 5,   /* INIT: take the reserved number qp_num_hint */
  HBLDV_QP_CAP_MIGRATE = 1 << 6 /* refused, as hbldv_migrate_qp is */
#else
  HBLDV_QP_CAP_RESERVED0 = 1 << 3,
  HBLDV_QP_CAP_RESERVED1 = 1 << 5
#endif
};

enum hbldv_qp_wq_types {
  HBLDV_WQ_WRITE = 1 << 0,
  HBLDV_WQ_RECV_RDV = 1 << 1,
  HBLDV_WQ_READ_RDV = 1 << 2,
  HBLDV_WQ_SEND_RDV = 1 << 3,
  HBLDV_WQ_READ_RDV_ENDP = 1 << 4
};

/* Each field is read on the way to the state named beside it. */
struct hbldv_qp_attr {
  uint64_t caps;           /* RTR, RTS: enum hbldv_qp_caps */
  uint32_t local_key;      /* RTR: what a request must carry */
  uint32_t remote_key;     /* RTS: what this QP's requests carry */
  uint32_t congestion_wnd; /* RTS: in packets */
#ifdef HBLDV_SHIPPING
  uint32_t qp_num_hint; /* INIT: a collective QP's id plus the port's coll_qps_offset */
#else
  uint32_t reserved0;
#endif
  uint32_t dest_wq_size;                     /* RTS: entries in the peer's WQ, for rendezvous */
  enum hbldv_qp_wq_types wq_type;            /* INIT */
  enum hbldv_swq_granularity wq_granularity; /* INIT */
  uint8_t priority;                          /* RTS: 1 to 3 */
#ifdef HBLDV_SHIPPING
  uint8_t coll_lag_idx;     /* RTS: this port's place among those that join the two cards */
  uint8_t coll_last_in_lag; /* RTS: it is the last of them */
  uint8_t encap_num;        /* RTR, RTS */
  uint8_t coll_lag_size;    /* RTS: how many there are; 0 for 3 */
  struct ibv_qp* qp_to_migrate;
#else
  uint8_t reserved1;
  uint8_t reserved2;
  uint8_t encap_num; /* RTR, RTS */
  uint8_t reserved3;
#endif
};

struct hbldv_query_qp_attr {
  uint32_t qp_num;    /* from INIT: the hardware's number, for doorbells and for the peer */
  void* swq_cpu_addr; /* from RTS, unless the WQs are in device memory */
  void* rwq_cpu_addr;
};

/* A NULL hbl_attr stands for a write WQ of 32-byte entries, priority 1 and keys 0. */
int hbldv_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask,
                    struct hbldv_qp_attr* hbl_attr);

int hbldv_query_qp(struct ibv_qp* qp, struct hbldv_query_qp_attr* attr);

#ifdef HBLDV_SHIPPING
struct hbldv_coll_qp_attr {
  uint8_t is_scale_out;
  uint64_t ports_mask; /* bit n is port n; 0 selects the external ports, or the internal ones */
};

struct hbldv_coll_qp {
  uint32_t qp_num; /* the id, which descriptors name */
};

/* Gaudi3: reserves one id on many ports, until the last QP that took it has gone. */
int hbldv_reserve_coll_qps(struct ibv_pd* pd, struct hbldv_coll_qp_attr* attr,
                           struct hbldv_coll_qp* coll_qp);

/* Fails with EOPNOTSUPP: what the driver carries over to the new QP is not public. */
int hbldv_migrate_qp(struct ibv_qp* qp);

/* Fails with EOPNOTSUPP: it is for a later chip. */
struct hbldv_coll_sched_resources;
int hbldv_reserve_coll_sched_resources(struct ibv_context* context,
                                       struct hbldv_coll_sched_resources* resources);
#endif

/* ---- FIFOs for doorbells, congestion messages and descriptors ---- */

enum hbldv_usr_fifo_type {
  HBLDV_USR_FIFO_TYPE_DB = 0,
  HBLDV_USR_FIFO_TYPE_CC = 1,
#ifdef HBLDV_SHIPPING
  /* Gaudi3's direct patcher. */
  HBLDV_USR_FIFO_TYPE_COLL_DIR_OPS_SHORT = 6,
  HBLDV_USR_FIFO_TYPE_COLL_DIR_OPS_LONG = 7,
  /* Refused. */
  HBLDV_USR_FIFO_TYPE_COLL_OPS_SHORT = 2,
  HBLDV_USR_FIFO_TYPE_COLL_OPS_LONG = 3,
  HBLDV_USR_FIFO_TYPE_DWQ_LIN = 4,
  HBLDV_USR_FIFO_TYPE_DWQ_MS = 5,
  HBLDV_USR_FIFO_TYPE_LAG = 8,
  HBLDV_USR_FIFO_TYPE_LAG_COMPLETION = 9
#endif
};

struct hbldv_usr_fifo_attr {
  uint32_t port_num;
#ifdef HBLDV_SHIPPING
  uint32_t base_sob_addr; /* the first sync object's offset from the register base */
  uint32_t num_sobs;      /* if not 0, progress is counted in sync objects, not at ci_cpu_addr */
#else
  uint32_t reserved0;
  uint32_t reserved1;
#endif
  uint32_t usr_fifo_num_hint; /* the number wanted; 0 for any */
  enum hbldv_usr_fifo_type usr_fifo_type;
#ifdef HBLDV_SHIPPING
  uint8_t dir_dup_mask; /* the patcher feeds: bit 0 the macro's even port, bit 1 its odd; 0 this */
#else
  uint8_t reserved2;
#endif
};

struct hbldv_usr_fifo {
  void* ci_cpu_addr;    /* the consumer index, which the NIC writes */
  void* regs_cpu_addr;  /* the page that holds the FIFO's register */
  uint32_t regs_offset; /* of that register, in bytes */
  uint32_t usr_fifo_num;
  uint32_t size; /* bytes */
  uint32_t bp_thresh;
};

struct hbldv_usr_fifo* hbldv_create_usr_fifo(struct ibv_context* context,
                                             struct hbldv_usr_fifo_attr* attr);

/* If this fails, the FIFO is still whole. */
int hbldv_destroy_usr_fifo(struct hbldv_usr_fifo* usr_fifo);

/* ---- Encapsulation ---- */

enum hbldv_encap_type {
  HBLDV_ENCAP_TYPE_NO_ENC = 0,
  HBLDV_ENCAP_TYPE_ENC_OVER_IPV4 = 1,
  HBLDV_ENCAP_TYPE_ENC_OVER_UDP = 2
};

struct hbldv_encap_attr {
  uint64_t tnl_hdr_ptr; /* the tunnel header, in the caller's memory */
  uint32_t tnl_hdr_size;
  uint32_t ipv4_addr;
  uint32_t port_num;
  union {
    uint16_t udp_dst_port;
    uint16_t ip_proto;
  };
  enum hbldv_encap_type encap_type;
};

struct hbldv_encap {
  uint32_t encap_num;
};

struct hbldv_encap* hbldv_create_encap(struct ibv_context* context, struct hbldv_encap_attr* attr);

/* If this fails, the encapsulation is still whole. */
int hbldv_destroy_encap(struct hbldv_encap* encap);

#ifdef __cplusplus
}
#endif

#endif
