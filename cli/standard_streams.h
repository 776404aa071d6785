#pragma once

namespace hblsim::cli {

// From now on a full, closed or unread standard error stops nothing: the files that a command
// writes matter more than its messages.
void guard_standard_streams();

// The status to exit with, given whether all that was printed arrived.
int status_after_lost_output(int status);
// The same, once standard output is flushed.
int flush_standard_streams(int status);

// Whether a write has found that nobody reads, as after `| head`.
bool reader_has_gone();

}  // namespace hblsim::cli
