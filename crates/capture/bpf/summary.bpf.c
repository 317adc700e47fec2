/* Sums up system calls in the kernel, so that nothing is sent while the target runs.
 *
 * Calls of one thread with the same number, errno and about the same duration share a cell. A call costs one
 * lookup, and only its own thread writes to a cell, so there is no lock.
 */
#include "calls.h"

enum { HIGHEST_ERRNO = 4095, ONLY_IF_NEW = 1 };
/* The durations in a cell agree in their leading bit and this many more. */
enum { PRECISION_BITS = 4 };

/* `src/summary.rs` is the other half of these three. */
struct settings {
    u64 least_ns;
    u64 starts_at; /* Calls that begin earlier are left out. */
    u32 scope;
    u32 follows_children;
};

struct key {
    u32 pid, tid;
    int number;
    unsigned short band;
    unsigned short errno_and_width; /* The top bit is set for a 32-bit call. */
};

struct cell {
    u64 calls, total_ns, min_ns, max_ns;
    u64 squares_low, squares_high;
    u64 made_at;
    char comm[16];
};

/* A thread is traced if it has one of these. */
struct thread {
    u64 entered_at; /* 0 outside a call. */
    u32 pid, tid;
    int number;
    bool is_narrow;
    bool awaits_exec;
};

static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const own_comm)(void *to, u32 size) = (void *)16;

const volatile struct settings settings = {};

bool has_ended;

TASK_STORAGE(threads, struct thread);

struct {
    MAP_NUMBER(type, MAP_HASH);
    MAP_NUMBER(map_flags, MAP_NO_PREALLOC);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, struct key);
    MAP_TYPE(value, struct cell);
} cells SECTION(".maps");

INLINE struct thread *thread_of(struct task_struct *task)
{
    return task_storage(&threads, task, NULL, 0);
}

INLINE void learn_ids(struct thread *thread, struct task_struct *task)
{
    thread->pid = visible_id(task->group_leader);
    thread->tid = visible_id(task);
}

INLINE struct thread *follow(struct task_struct *task)
{
    struct thread *thread = task_storage(&threads, task, NULL, STORAGE_CREATE);
    if (thread)
        learn_ids(thread, task);
    else
        count_loss();
    return thread;
}

INLINE u32 band_of(u64 ns)
{
    u32 shift = 0;
#pragma unroll
    for (u32 step = 32; step; step /= 2) {
        if (ns >> step >> PRECISION_BITS) {
            ns >>= step;
            shift += step;
        }
    }
    return (shift << PRECISION_BITS) + ns;
}

/* The square of five seconds does not fit in a word, and BPF has no wider product. */
INLINE void add_square(struct cell *cell, u64 ns)
{
    u64 high = ns >> 32, low = (u32)ns, square = ns * ns;
    cell->squares_low += square;
    cell->squares_high += high * high + ((high * low + (low * low >> 33)) >> 31) + (cell->squares_low < square);
}

INLINE struct cell *cell_at(struct key *key, u64 now)
{
    struct cell *cell = map_lookup(&cells, key);
    if (cell)
        return cell;
    struct cell empty = {.min_ns = -1, .made_at = now};
    own_comm(empty.comm, sizeof empty.comm);
    map_update(&cells, key, &empty, ONLY_IF_NEW);
    return map_lookup(&cells, key);
}

SECTION("tp_btf/sys_enter")
int on_enter(u64 *arguments)
{
    struct task_struct *task = current_task();
    struct thread *thread = thread_of(task);
    if (!thread && settings.scope == SCOPE_EVERYTHING && is_stranger(task))
        thread = follow(task);
    if (!thread)
        return 0;
    thread->number = arguments[1];
    thread->is_narrow = is_in_narrow_call(task);
    thread->entered_at = monotonic_ns();
    return 0;
}

SECTION("tp_btf/sys_exit")
int on_exit(u64 *arguments)
{
    struct thread *thread = thread_of(current_task());
    if (!thread || !thread->entered_at)
        return 0;
    u64 now = monotonic_ns(), start = thread->entered_at, ns = now - start, errno = -arguments[1];
    thread->entered_at = 0;
    if (thread->awaits_exec || start < settings.starts_at || ns < settings.least_ns || has_ended)
        return 0;
    struct key key = {
        .pid = thread->pid,
        .tid = thread->tid,
        .number = thread->number,
        .band = band_of(ns),
        .errno_and_width = (errno <= HIGHEST_ERRNO ? errno : 0) | thread->is_narrow << 15,
    };
    struct cell *cell = cell_at(&key, now);
    if (!cell) {
        count_loss();
        return 0;
    }
    cell->total_ns += ns;
    if (ns < cell->min_ns)
        cell->min_ns = ns;
    if (ns > cell->max_ns)
        cell->max_ns = ns;
    add_square(cell, ns);
    ONCE(cell->calls) += 1;
    return 0;
}

/* A thread that execs takes its leader's id. */
SECTION("tp_btf/sched_process_exec")
int on_exec(u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = thread_of(task);
    if (thread) {
        thread->awaits_exec = false;
        learn_ids(thread, task);
    }
    return 0;
}

SECTION("tp_btf/sched_process_fork")
int on_fork(u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0];
    if (settings.scope != SCOPE_EVERYTHING && settings.follows_children &&
        (thread_of(parent) || is_listed(parent, settings.scope)))
        follow((void *)arguments[1]);
    return 0;
}

SECTION("iter/task")
int adopt(struct task_iteration *iteration)
{
    if (!recorder_namespace)
        learn_recorder();
    struct task_struct *task = iteration->task;
    if (!task) {
        ONCE(has_adopted) = true;
        return 0;
    }
    struct thread *thread = is_listed(task, settings.scope) ? follow(task) : NULL;
    if (thread)
        thread->awaits_exec = settings.scope == SCOPE_COMMAND;
    return 0;
}

/* Stops the counting, so that the cells hold still while they are read. */
SECTION("iter/task")
int end(void)
{
    ONCE(has_ended) = true;
    return 0;
}
