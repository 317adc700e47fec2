/* Lets a workload measure its own off-CPU time, and state it as bounds that hold on a busy machine.
 *
 * Off-CPU time is the wall clock less the thread's task-clock counter. That counter runs from switch to
 * switch, so neither preemption nor time stolen by a host upsets it. Each fact is a line of the file
 * `truth`: a name, a thread id, the least it can be and the most.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name and its frame. End it with KEEP_FRAME, or its last call becomes a jump. */
#define FRAME __attribute__((noipa, unused)) static
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

struct bounds {
    long least, most;
};

struct mark {
    long wall, off_cpu, switches;
};

static inline long wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline long switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* Reads the thread's clocks as of one moment. Only differences between marks mean anything. */
FRAME struct mark mark(void)
{
    static __thread int counter, owner;
    if (owner != gettid()) {
        struct perf_event_attr attr = {.size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
        CHECK((counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)) >= 0);
        owner = gettid();
    }
    for (long patience = 10000;; patience += 1000) {
        long count = switches(), before = wall_ns(), on_cpu;
        CHECK(read(counter, &on_cpu, sizeof on_cpu) == sizeof on_cpu);
        long after = wall_ns();
        if (after - before < patience && count == switches())
            return (struct mark){after, after - on_cpu, count};
    }
}

FRAME void tell(const char *name, int tid, struct bounds bounds)
{
    int file = open("truth", O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK(dprintf(file, "%s %d %ld %ld\n", name, tid, bounds.least, bounds.most) > 0);
    close(file);
}

FRAME void nap(long microseconds)
{
    usleep(microseconds);
    KEEP_FRAME();
}

/* A call site. Its time is at least what passes inside it, and at most what passes around the call. */
#define SITE(name, work)                                     \
    static __thread struct bounds name##_time;               \
    FRAME void name(void)                                    \
    {                                                        \
        long start = mark().off_cpu;                         \
        work;                                                \
        name##_time.least += mark().off_cpu - start;         \
    }
#define VISIT(name)                                          \
    do {                                                     \
        long start = mark().off_cpu;                         \
        name();                                              \
        name##_time.most += mark().off_cpu - start;          \
    } while (0)
#define TELL(name) tell(#name, gettid(), name##_time)

/* A thread or child process whose whole life is measured. It may have waited for all of the time that
 * lies between its creation and its first mark, and between its last mark and its end. */
struct life {
    void (*work)(void);
    long created;
    struct mark first, last;
    int tid;
    pthread_t thread;
};

FRAME void *live(void *argument)
{
    struct life *life = argument;
    life->tid = gettid();
    life->first = mark();
    life->work();
    life->last = mark();
    return NULL;
}

FRAME struct life *plan_life(void (*work)(void))
{
    struct life *life = mmap(NULL, sizeof *life, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(life != MAP_FAILED);
    *life = (struct life){.work = work, .created = wall_ns()};
    return life;
}

FRAME void tell_life(struct life *life)
{
    long seen = life->last.off_cpu - life->first.off_cpu;
    long unseen = (life->first.wall - life->created) + (wall_ns() - life->last.wall);
    tell("thread", life->tid, (struct bounds){seen, seen + unseen});
}

FRAME struct life *start_thread(void (*work)(void))
{
    struct life *life = plan_life(work);
    CHECK(pthread_create(&life->thread, NULL, live, life) == 0);
    return life;
}

FRAME void join_thread(struct life *life)
{
    CHECK(pthread_join(life->thread, NULL) == 0);
    tell_life(life);
}

FRAME struct life *start_child(void (*work)(void))
{
    struct life *life = plan_life(work);
    int pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        live(life);
        _exit(0);
    }
    life->tid = pid;
    return life;
}

/* Returns how often the child left the CPU. */
FRAME long join_child(struct life *life)
{
    int status;
    struct rusage usage;
    CHECK(wait4(life->tid, &status, 0, &usage) == life->tid && status == 0);
    tell_life(life);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

FRAME void pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}
