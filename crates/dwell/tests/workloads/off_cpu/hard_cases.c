/* Children that wait in awkward ways. The argument names one. */
#include "truth.h"

static char **arguments;

/* Sleeps on each CPU in turn. */
static void migrate(void)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int naps = 0, cpu = 0; naps < 200; cpu = (cpu + 1) % CPU_SETSIZE) {
        if (CPU_ISSET(cpu, &allowed)) {
            pin(cpu);
            nap(3000);
            naps++;
        }
    }
}

/* Each bit of a number chooses a function, so each number has a stack of its own. */
static void descend(int number, int bits);

FRAME void left(int number, int bits)
{
    descend(number, bits);
    KEEP_FRAME();
}

FRAME void right(int number, int bits)
{
    descend(number, bits);
    KEEP_FRAME();
}

static void descend(int number, int bits)
{
    if (bits == 0)
        nap(1000);
    else
        (number & 1 ? right : left)(number / 2, bits - 1);
}

static void some_stacks(void)
{
    static int next;
    for (int number; (number = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < 20000;)
        descend(number, 15);
}

static void many_stacks(void)
{
    struct life *threads[8];
    for (int i = 0; i < 8; i++)
        threads[i] = start_thread(some_stacks);
    for (int i = 0; i < 8; i++)
        join_thread(threads[i]);
}

/* Never blocks, but shares its CPU with a rival. */
SITE(spin, for (long end = wall_ns() + 600000000; wall_ns() < end;))

static void *compete(void *stop)
{
    while (!*(volatile int *)stop) {
    }
    return NULL;
}

static void preempted(void)
{
    static int stop;
    pthread_t rival;
    pin(sched_getcpu());
    CHECK(pthread_create(&rival, NULL, compete, &stop) == 0);
    VISIT(spin);
    *(volatile int *)&stop = 1;
    pthread_join(rival, NULL);
    TELL(spin);
}

/* Waits below a buffer whose pages are not in memory, with its callers beyond them. */
FRAME void below_buffer(void)
{
    char buffer[3 * 4096];
    CHECK(madvise((void *)(((long)buffer + 4095) & -4096), 2 * 4096, MADV_DONTNEED) == 0);
    nap(200000);
    __asm__ volatile("" ::"r"(buffer) : "memory");
}

SITE(with_hole, below_buffer())

static void hole(void)
{
    VISIT(with_hole);
    TELL(with_hole);
}

/* Waits on each of two given CPUs. */
SITE(on_first_cpu, nap(200000))
SITE(on_second_cpu, nap(100000))

static void two_cpus(void)
{
    pin(atoi(arguments[3]));
    VISIT(on_second_cpu);
    pin(atoi(arguments[2]));
    VISIT(on_first_cpu);
    TELL(on_first_cpu);
}

/* Trades the CPU with a partner a given number of times, while main keeps the recorder stopped. */
static void *yield_until(void *stop)
{
    while (!*(volatile int *)stop)
        sched_yield();
    return NULL;
}

SITE(after_overflow, nap(500000))

static void overflow(void)
{
    static int stop;
    pthread_t partner;
    pin(sched_getcpu());
    CHECK(pthread_create(&partner, NULL, yield_until, &stop) == 0);
    for (long end = switches() + atol(arguments[2]); switches() < end;)
        sched_yield();
    *(volatile int *)&stop = 1;
    pthread_join(partner, NULL);
    VISIT(after_overflow);
    TELL(after_overflow);
}

int main(int count, char **given)
{
    static const struct {
        const char *name;
        void (*work)(void);
    } cases[] = {{"migrate", migrate}, {"many-stacks", many_stacks}, {"preempted", preempted},
                 {"hole", hole},       {"two-cpus", two_cpus},       {"overflow", overflow}};
    arguments = given;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(cases[i].name, arguments[1]) != 0)
            continue;
        if (cases[i].work == overflow)
            CHECK(kill(getppid(), SIGSTOP) == 0);
        join_child(start_child(cases[i].work));
        if (cases[i].work == overflow)
            CHECK(kill(getppid(), SIGCONT) == 0);
        return 0;
    }
    return 2;
}
