// Using CPU time by the thread's own clock, so that a busy machine doesn't change how much.
#include <time.h>

#define APART __attribute__((noipa))

static inline long long nanoseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

APART static void crunch(long microseconds) {
  long long end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + microseconds * 1000;
  while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (volatile int step = 0; step < 10000; step++) {
    }
  }
}
