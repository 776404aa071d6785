#include "driver_shim/preload/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/ports.h"
#include "driver_shim/preload/session.h"

namespace hblsim::preload {

Descriptor::Descriptor(int number) : fd(number) {
  struct stat status {};
  if (sys(SYS_fstat, fd, &status) != 0) return;
  type = status.st_mode & S_IFMT;
  standard = std::ranges::any_of(session.channel->standard_files, [&](const auto& file) {
    return file.device == status.st_dev && file.inode == status.st_ino;
  });
  if (type == S_IFIFO) fake = fake_file_with_inode(status.st_ino);
}

bool Descriptor::leads_outside() const {
  return standard || type == S_IFCHR || (is_socket() && !stays_inside_run(fd));
}

bool Descriptor::has_outside_peer() const {
  return leads_outside() && socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0;
}

int socket_option(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  sys(SYS_getsockopt, fd, level, name, &value, &size);
  return value;
}

std::uint64_t socket_inode(int fd) {
  struct stat status {};
  return sys(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

bool is_nonblocking(int fd) { return (sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) != 0; }

bool is_ready(int fd, short events) {
  pollfd entry{fd, events, 0};
  return sys(SYS_poll, &entry, 1, 0) > 0;
}

void report_outside_input() { report_escape("waited for input from outside the run"); }

}  // namespace hblsim::preload
