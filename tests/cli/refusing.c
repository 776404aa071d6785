// Runs a command as a container might: under a seccomp filter that fails some system calls.
//
//   refusing CALL[:kill],... COMMAND [ARG...]
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kAny = -1 };

static const struct Call {
  const char* name;
  unsigned number;
  int first_argument;
} kCalls[] = {{"process_vm_readv", SYS_process_vm_readv, kAny},
              {"process_vm_writev", SYS_process_vm_writev, kAny},
              {"personality", SYS_personality, kAny},
              {"memfd_create", SYS_memfd_create, kAny},
              {"close_range", SYS_close_range, kAny},
              {"set_tsc", SYS_prctl, PR_SET_TSC}};

static int refuse(const struct Call* call, unsigned action) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->number, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->first_argument, 0, call->first_argument != kAny),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog program = {sizeof code / sizeof code[0], code};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static int refuse_named(const char* word) {
  const size_t length = strcspn(word, ":");
  const unsigned action = word[length] ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
  for (size_t i = 0; i < sizeof kCalls / sizeof kCalls[0]; ++i) {
    if (strncmp(word, kCalls[i].name, length) == 0) return refuse(&kCalls[i], action);
  }
  errno = EINVAL;
  return 0;
}

int main(int argc, char** argv) {
  int ready = argc > 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
  for (char* word = NULL; ready && (word = strsep(&argv[1], ","));) ready = refuse_named(word);
  if (ready) execvp(argv[2], argv + 2);
  perror("refusing");
  return 99;
}
