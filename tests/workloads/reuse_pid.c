// reuse_pid: a child takes the names "first", "second" and "third", and ends. Another, named
// "heir", gets its id and stays. After that, each byte of stdin starts 100 children that end at
// once. It prints "<PID>" when the heir is there, and "[N]" after N bytes.
#define _GNU_SOURCE
#include <linux/sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

int main(void) {
  WaitAtGate();
  pid_t reused = fork();
  if (reused == 0) {
    prctl(PR_SET_NAME, "first");
    prctl(PR_SET_NAME, "second");
    prctl(PR_SET_NAME, "third");
    _exit(0);
  }
  Require(waitpid(reused, NULL, 0) == reused, "waitpid");
  prctl(PR_SET_NAME, "heir");
  struct clone_args heir = {
      .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&reused, .set_tid_size = 1};
  const long made = syscall(SYS_clone3, &heir, sizeof heir);
  Require(made >= 0, "clone3");
  if (made == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pause();
  }
  dprintf(STDOUT_FILENO, "<%d>\n", reused);
  for (int round = 1; getchar() != EOF; ++round) {
    for (int i = 0; i < 100; ++i) {
      if (fork() == 0) _exit(0);
      Require(wait(NULL) > 0, "wait");
    }
    dprintf(STDOUT_FILENO, "[%d]\n", round);
  }
  return 0;
}
