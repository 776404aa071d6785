// This file calls the 64-bit variants of libc's functions.
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tests/driver_shim/shim/guest/case.h"

static const char kNode[] = "/dev/infiniband/uverbs1";

static bool is_the_node(const struct stat* status) {
  return S_ISCHR(status->st_mode) && status->st_rdev == makedev(231, 193);
}

CASE(simulated_nodes_are_character_devices) {
  struct stat status;
  CHECK(stat(kNode, &status) == 0 && is_the_node(&status));
  CHECK(lstat("/dev//infiniband/./uverbs1", &status) == 0 && is_the_node(&status));
  CHECK(access(kNode, R_OK | W_OK) == 0 && access("/dev/infiniband/uverbs9", F_OK) == -1);

  const volatile int flags = O_RDWR;  // unknown to the compiler, so that this is __open64_2
  const int fd = open(kNode, flags);
  CHECK(fstat(fd, &status) == 0 && is_the_node(&status));
  char link[64];
  char target[64] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", dup(fd));
  CHECK(readlink(link, target, sizeof target - 1) > 0 && strcmp(target, kNode) == 0);
  CHECK(fstat(openat(open("/dev", O_RDONLY), "infiniband/uverbs1", flags), &status) == 0 &&
        is_the_node(&status));
  CHECK(fstat(openat(open("/dev/infiniband", O_RDONLY), "uverbs1", flags), &status) == 0 &&
        is_the_node(&status));
  CHECK(fstat(fileno(fopen(kNode, "r+")), &status) == 0 && is_the_node(&status));
}

static int files_seen;

static int see(const char* path, const struct stat* status, int kind, struct FTW* place) {
  CHECK(strncmp(path, "/dev/infiniband", 15) == 0 && path[place->base - 1] == '/' && status);
  files_seen += kind == FTW_F;
  return 0;
}

CASE(simulated_sysfs_can_be_walked) {
  glob_t found;
  CHECK(glob("/sys/class/infiniband/hbl_*/ports/1/state", 0, NULL, &found) == 0 &&
        found.gl_pathc == 2);
  CHECK(strcmp(found.gl_pathv[0], "/sys/class/infiniband/hbl_0/ports/1/state") == 0);
  DIR* ports = opendir("/sys/class/infiniband/hbl_0/ports");
  int port = 0;
  for (const struct dirent* entry; (entry = readdir(ports));) {
    CHECK(entry->d_name[0] == '.' || atoi(entry->d_name) == ++port);
  }
  CHECK(port == 24 && closedir(ports) == 0);
  struct dirent** entries = NULL;
  CHECK(scandir("/sys/class/infiniband", &entries, NULL, alphasort) == 4);
  CHECK(nftw("/dev/infiniband", see, 4, FTW_PHYS) == 0 && files_seen == 2);

  char path[PATH_MAX];
  CHECK(realpath("/sys/class/infiniband/hbl_0/device", path) && strncmp(path, "/sys/", 5) == 0);
  CHECK(chdir(path) == 0 && access("modalias", R_OK) == 0);
  CHECK(getcwd(path, sizeof path) && strncmp(path, "/sys/", 5) == 0);
  CHECK(access("/sys/dev/char/261:0", F_OK) == 0 && access("/sys/dev/char/1:3", F_OK) == 0);
}
