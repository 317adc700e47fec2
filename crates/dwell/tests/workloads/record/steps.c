// Runs the steps on its command line, each of which has an effect that is known exactly.
//
//   touch N   faults in N fresh pages, under main > run > outer > touch
//   spin MS   uses MS of CPU time, and prints "spun CPU_NS WALL_NS"
//   seek N    calls lseek(9876, i) for each i below N
//   nap N     sleeps N times
//   doze MS   sleeps once
//   crowd N   starts N threads that do nothing
//   wait F    prints "waiting TID", and waits until the file F exists
//   become U  takes the user id U
//   say W     prints "W TID"
//   thread    runs the remaining steps in a thread named "helper" too
//   handover  leaves the remaining steps to such a thread, and ends this one
//   fork      runs the remaining steps in a child too
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
// Work after a call keeps the caller's frame on the stack.
#define STAY() __asm__ volatile("")

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

KEPT void touch(long pages) {
  long page = sysconf(_SC_PAGESIZE);
  char *memory = mmap(0, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, pages * page, MADV_NOHUGEPAGE);
  for (long i = 0; i < pages; i++) ((volatile char *)memory)[i * page] = 1;
  munmap(memory, pages * page);
  STAY();
}

KEPT void outer(long pages) {
  touch(pages);
  STAY();
}

KEPT void spin(long milliseconds) {
  long wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID), used;
  while ((used = now(CLOCK_THREAD_CPUTIME_ID) - cpu) < milliseconds * 1000000)
    for (volatile int i = 0; i < 200000; i++) {}
  dprintf(1, "spun %ld %ld\n", used, now(CLOCK_MONOTONIC) - wall);
}

KEPT void *run(void *steps);

static void *idle(void *unused) {
  pause();
  return unused;
}

static void *helper(void *steps) {
  pthread_setname_np(pthread_self(), "helper");
  return run(steps);
}

KEPT void *run(void *steps) {
  pthread_t thread = 0;
  for (char **next = steps; *next;) {
    char *step = *next++;
    if (!strcmp(step, "thread")) {
      pthread_create(&thread, 0, helper, next);
      continue;
    }
    if (!strcmp(step, "handover")) {
      pthread_create(&thread, 0, helper, next);
      pthread_exit(0);
    }
    if (!strcmp(step, "fork")) {
      fork();
      continue;
    }
    char *word = *next++;
    long number = atol(word);
    if (!strcmp(step, "touch")) outer(number);
    if (!strcmp(step, "spin")) spin(number);
    if (!strcmp(step, "say")) dprintf(1, "%s %d\n", word, gettid());
    if (!strcmp(step, "seek"))
      for (long i = 0; i < number; i++) lseek(9876, i, SEEK_SET);
    if (!strcmp(step, "nap"))
      while (number--) usleep(2000);
    if (!strcmp(step, "become") && setuid(number)) exit(1);
    if (!strcmp(step, "doze")) usleep(number * 1000);
    if (!strcmp(step, "crowd"))
      for (pthread_t idler; number--;) pthread_create(&idler, 0, idle, 0);
    if (!strcmp(step, "wait")) {
      dprintf(1, "waiting %d\n", gettid());
      while (access(word, F_OK)) usleep(2000);
    }
  }
  if (thread) pthread_join(thread, 0);
  return 0;
}

int main(int count, char **words) {
  run(words + 1);
  while (wait(0) > 0) {}
  return 0;
}
