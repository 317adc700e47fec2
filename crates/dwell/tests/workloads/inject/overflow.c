// Overflows its recorder's ring again and again, by stopping the recorder for a while. It
// numbers its calls in their first argument, and prints how long each took.
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BURSTS = 8, CALLS = 3000 };
static long took[BURSTS * CALLS];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  // This one is numbered too, as the first.
  long start = now();
  pid_t recorder = syscall(SYS_getppid, 0);
  took[0] = now() - start;
  for (long call = 1; call < BURSTS * CALLS; call++) {
    if (call % CALLS == 0) kill(recorder, SIGSTOP);
    if (call % CALLS == CALLS / 2) kill(recorder, SIGCONT);
    start = now();
    syscall(SYS_getppid, call);
    took[call] = now() - start;
    while (now() - start < 10000) {}
  }
  for (long call = 0; call < BURSTS * CALLS; call++) printf("%ld\n", took[call]);
}
