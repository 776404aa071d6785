/* All that libhbl needs to load beside a libibverbs. The build gives it versions yet to come. */
void* ibv_qp_to_qp_ex(void* qp) { return qp; }
