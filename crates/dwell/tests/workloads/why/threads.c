// Threads in a few plain patterns.
//
//   threads spin COUNT    each computes for 150 ms, and prints its id and its times by its own clocks
//   threads ticker        one computes, while another wakes now and then until it is told to stop
//   threads deadlock      three take each other's locks, and the main thread joins one
//   threads stuck         two wait for a lock that keeps no owner
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "busy.h"

static pthread_mutex_t forks[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t all_hold_one;
static atomic_bool is_over;

APART static void *spin(void *unused) {
  long long start = nanoseconds(CLOCK_MONOTONIC);
  crunch(150000);
  long long lived = nanoseconds(CLOCK_MONOTONIC) - start;
  printf("%ld %lld %lld\n", syscall(SYS_gettid), lived, nanoseconds(CLOCK_THREAD_CPUTIME_ID));
  return unused;
}

APART static void *tick(void *unused) {
  while (!is_over) usleep(40000);
  return unused;
}

APART static void *dine(void *seat) {
  pthread_mutex_lock(&forks[(long)seat]);
  pthread_barrier_wait(&all_hold_one);
  printf("%ld %ld\n", (long)seat, syscall(SYS_gettid));
  pthread_mutex_lock(&forks[((long)seat + 1) % 3]);
  return seat;
}

APART static void *rewrite(void *unused) {
  printf("%ld\n", syscall(SYS_gettid));
  pthread_rwlock_wrlock(&table);
  return unused;
}

static void run(long count, void *(*work)(void *)) {
  pthread_t threads[count];
  for (long index = 0; index < count; index++) pthread_create(&threads[index], NULL, work, (void *)index);
  for (long index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

int main(int count, char **arguments) {
  setlinebuf(stdout);
  if (count == 3) {
    run(atoi(arguments[2]), spin);
  } else if (!strcmp(arguments[1], "ticker")) {
    pthread_t ticker;
    pthread_create(&ticker, NULL, tick, NULL);
    crunch(300000);
    is_over = 1;
    pthread_join(ticker, NULL);
  } else if (!strcmp(arguments[1], "deadlock")) {
    pthread_barrier_init(&all_hold_one, NULL, 3);
    run(3, dine);
  } else {
    pthread_rwlock_rdlock(&table);
    run(2, rewrite);
  }
}
