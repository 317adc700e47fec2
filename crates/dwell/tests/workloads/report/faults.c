// Takes known numbers of page faults under known stacks on two threads, and prints the times between
// which it takes no others. No two paths take the same number.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#define INLINED static inline __attribute__((always_inline))
#define CALLED __attribute__((noipa))
#define PAGE 4096
#define PAGES 64

static pthread_barrier_t both;
static volatile int calls;

INLINED void poke(volatile char *page)
{
	*page = 1;
}

CALLED void touch(char *memory, int pages)
{
	for (int page = 0; page < pages; page++)
		poke(memory + page * PAGE);
	madvise(memory, pages * PAGE, MADV_DONTNEED);
	calls++;
}

INLINED void stretch(char *memory, int pages)
{
	touch(memory, pages);
	calls++;
}

CALLED void descend(char *memory, int depth, int pages)
{
	if (depth > 0)
		descend(memory, depth - 1, pages + 2);
	touch(memory, pages);
	calls++;
}

CALLED void work(char *memory, int pages)
{
	stretch(memory, 5 * pages);
	descend(memory, 2, pages);
	*(volatile char *)memory = 1;
	madvise(memory, PAGE, MADV_DONTNEED);
	calls++;
}

// The first round brings in the code and the stack.
CALLED void rounds(int pages, struct timespec *times)
{
	char *memory = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int round = 0; round < 2; round++) {
		work(memory, pages);
		pthread_barrier_wait(&both);
		clock_gettime(CLOCK_MONOTONIC, &times[round]);
		pthread_barrier_wait(&both);
	}
}

CALLED void *helper(void *unused)
{
	struct timespec times[2];
	pthread_setname_np(pthread_self(), "helper");
	rounds(3, times);
	return unused;
}

int main(void)
{
	struct timespec times[2];
	pthread_t other;
	pthread_barrier_init(&both, NULL, 2);
	pthread_create(&other, NULL, helper, NULL);
	rounds(12, times);
	printf("%ld.%09ld,%ld.%09ld", times[0].tv_sec, times[0].tv_nsec, times[1].tv_sec, times[1].tv_nsec);
	return pthread_join(other, NULL);
}
