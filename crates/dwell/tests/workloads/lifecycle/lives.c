// A process that forks, execs or loses its main thread. Built twice with different NAMEs and no
// PIE, it has two functions of different names at one address.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// Burns 0.15 s of this thread's CPU time.
__attribute__((noinline)) void NAME(void) {
  for (double end = cpu_seconds() + 0.15; cpu_seconds() < end;)
    for (int i = 0; i < 1000000; i++) sink += i;
}

static pthread_t main_thread;

static void *outlive(void *unused) {
  pthread_join(main_thread, NULL);
  NAME();
  return unused;
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "fork") && fork()) return wait(NULL) < 0;
  if (!strcmp(mode, "orphan")) {
    pthread_t thread;
    main_thread = pthread_self();
    pthread_create(&thread, NULL, outlive, NULL);
    pthread_exit(NULL);
  }
  if (!strcmp(mode, "forever")) {
    puts("running");
    fflush(stdout);
    for (;;) NAME();
  }
  NAME();
  if (!strcmp(mode, "exec")) return execl(argv[2], argv[2], NULL);
}
