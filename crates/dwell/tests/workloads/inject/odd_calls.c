// Calls whose two ends are hard to match. With an argument, a second thread execs it.
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static int ends[2];

static void *replace(void *program) {
  execl(program, program, NULL);
  return NULL;
}

static void wake(int signal) {
  if (write(ends[1], "", 1) < 0) _exit(signal);
}

int main(int argc, char **argv) {
  pthread_t thread;
  char byte;
  if (argc > 1) return pthread_create(&thread, NULL, replace, argv[1]) || pause();
  // A read that a signal interrupts, and the kernel restarts.
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, NULL);
  if (pipe(ends)) return 1;
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
  for (int i = 0; i < 77; i++) getppid();
  return read(ends[0], &byte, 1) != 1;
}
