// Notes for a QP whose cable does not lead to its peer.
#pragma once

#include "driver_shim/kernel/hbl/qp.h"

namespace hblsim::kernel {

// The QP has just been given its peer.
void check_connection(Call& call, const Context& context, const Qp& qp);
// It is about to send for the first time, and `doorbell` is where the program said so.
void check_first_send(const Origin& doorbell, const Context& context, const Qp& qp);

}  // namespace hblsim::kernel
