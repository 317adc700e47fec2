// burn THREADS MS [NAME]: each thread uses MS of CPU time, part of it in the kernel. The program then
// writes its own CPU time, in nanoseconds, to the file `used`.
// With a NAME for its threads it is a server: it says "ready", begins at SIGUSR1, and never exits.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long budget;
static const char *name;
static pthread_barrier_t barrier;

static long nanoseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *burn(void *unused) {
  if (name) pthread_setname_np(pthread_self(), name);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < budget)
    for (volatile int i = 0; i < 300; i++) {}
  pthread_barrier_wait(&barrier);
  for (;;) pause();
  return unused;
}

int main(int argc, char **argv) {
  int threads = atoi(argv[1]), taken;
  budget = atol(argv[2]) * 1000000;
  name = argc > 3 ? argv[3] : NULL;
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go, NULL);
  pthread_barrier_init(&barrier, NULL, threads + 1);
  for (pthread_t thread; threads--;) pthread_create(&thread, NULL, burn, NULL);
  pthread_barrier_wait(&barrier);
  long before = 0;
  if (name) {
    dprintf(1, "ready\n");
    sigwait(&go, &taken);
    before = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  }
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  FILE *used = fopen("used", "a");
  fprintf(used, "%ld\n", nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - before);
  fclose(used);
  while (name) pause();
}
