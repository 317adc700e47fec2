// Three threads that take turns at a lock and compute in between, and one call that fails.
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void compute(void) {
  for (volatile int step = 0; step < 300000; step++) {
  }
}

static void *take_turns(void *unused) {
  for (int turn = 0; turn < 30; turn++) {
    pthread_mutex_lock(&lock);
    usleep(500);
    pthread_mutex_unlock(&lock);
    compute();
  }
  return unused;
}

int main(void) {
  pthread_t threads[3];
  for (int index = 0; index < 3; index++) pthread_create(&threads[index], NULL, take_turns, NULL);
  for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
  return rmdir("absent") == 0;
}
