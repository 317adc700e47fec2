// Overflows its recorder's ring again and again, by stopping the recorder for a while. The last call of
// each stop moves it to another CPU, whose ring has room for the exit. It numbers its calls in their
// fourth argument, and prints how long each took.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BURSTS = 24, CALLS = 1200 };
static long took[BURSTS * CALLS];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  cpu_set_t allowed, one;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (long call = 0, cpu = -1; call < BURSTS * CALLS; call++) {
    if (call % CALLS == 1) kill(getppid(), SIGSTOP);
    if (call == 0 || call % CALLS == CALLS / 2) {
      do cpu = (cpu + 1) % CPU_SETSIZE; while (!CPU_ISSET(cpu, &allowed));
      CPU_ZERO(&one);
      CPU_SET(cpu, &one);
    }
    long start = now();
    syscall(SYS_sched_setaffinity, 0, sizeof one, &one, call);
    took[call] = now() - start;
    if (call % CALLS == CALLS / 2) kill(getppid(), SIGCONT);
    while (now() - start < 10000) {}
  }
  for (long call = 0; call < BURSTS * CALLS; call++) printf("%ld\n", took[call]);
}
