/* hbldv.h is plain C, and its structures have the layout that existing binaries were built with. */
#include <infiniband/hbldv.h>

#define SIZE(type, bytes) _Static_assert(sizeof(struct hbldv_##type) == (bytes), #type)
#define AT(type, field, offset) \
  _Static_assert(offsetof(struct hbldv_##type, field) == (offset), #type "." #field)

SIZE(ucontext_attr, 16);
AT(ucontext_attr, core_fd, 8);
SIZE(wq_array_attr, 16);
AT(wq_array_attr, swq_granularity, 12);
SIZE(port_ex_attr, 168);
AT(port_ex_attr, caps, 80);
AT(port_ex_attr, qp_wq_bp_offs, 88);
AT(port_ex_attr, port_num, 160);
SIZE(query_port_attr, 44);
AT(query_port_attr, max_cq_size, 12);
AT(query_port_attr, advanced, 36);
AT(query_port_attr, nic_phys_port_idx, 41);
AT(qp_attr, local_key, 8);
AT(qp_attr, dest_wq_size, 24);
AT(qp_attr, wq_type, 28);
AT(qp_attr, priority, 36);
AT(qp_attr, encap_num, 39);
SIZE(query_qp_attr, 24);
AT(query_qp_attr, rwq_cpu_addr, 16);
SIZE(usr_fifo_attr, 24);
AT(usr_fifo_attr, usr_fifo_num_hint, 12);
AT(usr_fifo_attr, usr_fifo_type, 16);
SIZE(usr_fifo, 32);
AT(usr_fifo, regs_offset, 16);
AT(usr_fifo, bp_thresh, 28);
SIZE(cq_attr, 8);
AT(cq_attr, cq_type, 4);
SIZE(query_cq_attr, 48);
AT(query_cq_attr, cq_size, 32);
AT(query_cq_attr, cq_type, 44);
SIZE(encap_attr, 32);
AT(encap_attr, port_num, 16);
AT(encap_attr, ip_proto, 20);
AT(encap_attr, encap_type, 24);
SIZE(encap, 4);
SIZE(cq, 48);
SIZE(cc_cq_attr, 8);
SIZE(cc_cq, 32);

#ifdef HBLDV_SHIPPING
SIZE(device_attr, 32);
AT(device_attr, num_ports, 8);
AT(device_attr, ext_ports_mask, 16);
AT(device_attr, hw_ports_mask, 24);
SIZE(qp_attr, 56);
AT(qp_attr, qp_num_hint, 20);
AT(qp_attr, coll_lag_idx, 37);
AT(qp_attr, coll_last_in_lag, 38);
AT(qp_attr, coll_lag_size, 40);
AT(qp_attr, qp_to_migrate, 48);
AT(port_ex_attr, atomic_fna_fifo_offs, 152);
AT(port_ex_attr, atomic_fna_mask_size, 164);
AT(query_port_attr, max_num_of_scale_out_coll_qps, 16);
AT(query_port_attr, max_num_of_coll_qps, 20);
AT(query_port_attr, base_scale_out_coll_qp_num, 24);
AT(query_port_attr, base_coll_qp_num, 28);
AT(query_port_attr, coll_qps_offset, 32);
AT(usr_fifo_attr, base_sob_addr, 4);
AT(usr_fifo_attr, num_sobs, 8);
AT(usr_fifo_attr, dir_dup_mask, 20);
SIZE(coll_qp_attr, 16);
AT(coll_qp_attr, ports_mask, 8);
SIZE(coll_qp, 4);
#else
SIZE(device_attr, 16);
AT(device_attr, ports_mask, 8);
SIZE(qp_attr, 48);
#endif
