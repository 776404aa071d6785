// TCP ports that are private to the run.
//
// A socket that a program binds to a fixed port, on a wildcard or loopback address, really gets a
// free port on a loopback address that is the run's own. The channel records the pairs, and the
// run's connect, getsockname and getpeername calls translate.
#pragma once

namespace hblsim::preload {

// Whether only the run's own programs can be at a socket's other end.
bool stays_inside_run(int fd);

}  // namespace hblsim::preload
