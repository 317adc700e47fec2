// Sleeps for a second, a millisecond and a microsecond, and prints how long the three took.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void) {
  long long start = now();
  sleep(1);
  usleep(1000);
  usleep(1);
  printf("%lld\n", now() - start);
}
