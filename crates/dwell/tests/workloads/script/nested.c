// Spins in inlined and ordinary functions on two threads, and sleeps now and then.
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#define INLINED static inline __attribute__((always_inline))

static volatile long sum;

INLINED void add(int step)
{
	sum += step;
}

INLINED void count(int steps)
{
	for (int step = 0; step < steps; step++)
		add(step);
}

__attribute__((noinline)) void spin(int steps)
{
	count(steps);
}

INLINED void shift(void)
{
	spin(300000);
	usleep(50);
}

// By the thread's CPU time, so that the number of samples is the same on any machine.
__attribute__((noinline)) void *work(void *unused)
{
	struct timespec used;
	do {
		shift();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	} while (used.tv_sec == 0 && used.tv_nsec < 40000000);
	return unused;
}

int main(void)
{
	pthread_t other;
	pthread_create(&other, NULL, work, NULL);
	work(NULL);
	return pthread_join(other, NULL);
}
