// Runs `steady`, then `tuned` for as many times longer as its argument says, and faults pages in. Then it
// sleeps in `dawdle`, while a thread named "reader" waits on a pipe. Prints the CPU time of the first two.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile unsigned long sink;
static int ends[2];

static long used(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

KEPT void steady(long turns) {
  for (long i = 0; i < turns; i++) sink += i;
}

KEPT void tuned(long turns) {
  for (long i = 0; i < turns; i++) {
    sink = sink / (i | 1) + 7;
  }
}

KEPT void dawdle(void) {
  for (int i = 0; i < 20; i++) {
    usleep(5000);
    if (write(ends[1], "", 1) != 1) exit(1);
  }
  close(ends[1]);
}

static void *reader(void *unused) {
  pthread_setname_np(pthread_self(), "reader");
  for (char byte; read(ends[0], &byte, 1) == 1;) {}
  return unused;
}

int main(int count, char **words) {
  long start = used(), middle, times = count > 1 ? atol(words[1]) : 1;
  while ((middle = used()) < start + 100000000) steady(500000);
  while (used() < middle + times * 100000000) tuned(100000);
  printf("%ld %ld\n", middle - start, used() - middle);
  memset(calloc(1, 8 << 20), 1, (8 << 20) - sink % 2);

  pthread_t thread;
  if (pipe(ends) || pthread_create(&thread, 0, reader, 0)) return 1;
  dawdle();
  return pthread_join(thread, 0);
}
