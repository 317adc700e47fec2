// idlers THREADS MILLISECONDS: each thread wakes that often to take a lock, and otherwise waits.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long turns;

static void *idle(void *milliseconds) {
  while (!usleep(atol(milliseconds) * 1000)) {
    pthread_mutex_lock(&lock);
    turns++;
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

int main(int count, char **arguments) {
  pthread_t thread;
  for (int left = count == 3 ? atoi(arguments[1]) : 0; left > 0; left--) {
    if (pthread_create(&thread, NULL, idle, arguments[2])) return 1;
  }
  pause();
}
