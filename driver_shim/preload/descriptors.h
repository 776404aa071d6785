// What kind of file a descriptor is, as far as lockstep cares.
#pragma once

#include <sys/stat.h>

#include "driver_shim/channel/channel.h"

namespace hblsim::preload {

struct Descriptor {
  explicit Descriptor(int number);

  bool is_socket() const { return type == S_IFSOCK; }
  // A pipe, a socket or an eventfd: another thread may be waiting at its other end.
  bool is_stream() const { return type == S_IFIFO || is_socket() || type == 0; }
  // Whether what makes it ready may lie outside the run.
  bool leads_outside() const;
  // Whether it is ready because of something outside the run. For a listener, accept tells.
  bool has_outside_peer() const;

  int fd;
  mode_t type = S_IFREG;  // also for a bad descriptor, whose error Linux can give
  bool standard = false;  // the input, output or error that the run was given
  const channel::FakeFile* fake = nullptr;
};

// 0 if it is no socket, or has no such option.
int socket_option(int fd, int level, int name);
// 0 if it is no socket.
std::uint64_t socket_inode(int fd);
bool is_nonblocking(int fd);
// An error or a hang-up counts as ready.
bool is_ready(int fd, short events);

void report_outside_input();

}  // namespace hblsim::preload
