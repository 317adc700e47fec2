/* A thread's off-CPU clock, and the messages that tell of it. */
#pragma once

#include "off_cpu.h"

/* Sampling needs many waits to be accurate, so each CPU has an allowance of waits below the period that it
 * may send for their own sake, and regains one in every REFILL_NS. A short recording is thereby exact, and
 * the cost of a long one bounded. A wait below BRIEF_NS is not worth the cost of its stack. */
enum { ALLOWANCE = 16384, REFILL_NS = 1000000, BRIEF_NS = 40000 };

const volatile struct settings settings = {};

/* When the recording ended. Until then, never. */
u64 end_time = -1;
/* When it began. Until then, 0. */
u64 begin_time;

/* Only the thread's own switches write to a running clock, so it needs no lock. */
struct clock {
    u64 account;     /* 0 until the thread counts. */
    u64 off_since;   /* 0 while the thread runs. */
    u64 switched_in; /* The latest return that was left for `on_resume` to account for. */
    u64 total_ns;
    u64 ran_ns; /* The scheduler's count of the thread's CPU time, as of `off_since`. */

    /* Waits that are not sent for their own sake are laid end to end and cut into strata. The wait that
     * covers one random point of a stratum is sent, and stands for all of it. A fixed point would fall in
     * step with a loop, and see the same call every time. */
    u64 sampled_ns;
    u64 next_point;
    u64 stratum_ns;
    u64 stratum_end;

    u64 lost_ns;
    u64 sent_ns; /* The total that user space knows of. */
    u64 exec_id;
    u32 pid, tid, cpu;
    bool awaits_exec;
    bool awaits_first_wait; /* Older than the recording, and no wait of it has been opened yet. */
    bool is_closed;
    struct user_state aside;

    /* For explaining. The waker writes the last four, while the thread is blocked. */
    u64 opened_at, queued_ns;
    u32 inner_tid;
    u32 state; /* As it left the CPU. 0 if it was ready to run. */
    u64 woken_at;
    u32 waker, waker_flags;
    bool is_paid_for; /* The allowance has been spent on the wait. */
};

TASK_STORAGE(clocks, struct clock);

struct {
    MAP_NUMBER(type, MAP_RING);
    MAP_NUMBER(max_entries, PAGE_BYTES);
} messages SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct losses);
} losses SECTION(".maps");

/* What user space asks for: how many times the period is doubled, to bound the rate of messages that explain,
 * and whether the next `flush` ends the recording. */
enum request { REQUEST_DOUBLINGS, REQUEST_END, REQUESTS };

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, REQUESTS);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u64);
} requests SECTION(".maps");

INLINE u64 requested(u32 request)
{
    u64 *value = map_lookup(&requests, &request);
    return value ? *value : 0;
}

/* Programs that can interrupt one another each build their messages in a desk of their own. */
enum desk_user { DESK_SCHEDULER, DESK_EXEC, DESK_EXIT, DESK_ITERATOR, DESK_WAKING, DESKS };

struct desk {
    u64 allowance_spent_until;
    struct message message;
};

struct {
    MAP_NUMBER(type, MAP_PER_CPU_ARRAY);
    MAP_NUMBER(max_entries, DESKS);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct desk);
} desks SECTION(".maps");

#define COUNT_LOSS(field, amount)                          \
    do {                                                   \
        u32 only = 0;                                      \
        struct losses *all = map_lookup(&losses, &only);   \
        if (all)                                           \
            __sync_fetch_and_add(&all->field, amount);     \
    } while (0)

/* How a thread's stacks can be had at the moment its wait is closed. */
enum vantage {
    RESUMED,     /* It is the current task, still inside the scheduler. */
    SWITCHED_IN, /* It is about to run, but the address space is still another's. */
    MOVED_ON,    /* Its return went unseen, and it has run since. */
    REMOTE,      /* It is still waiting, and the program may sleep. */
};

/* How full the ring is, in sixteenths. As it fills, short waits go first, then the period grows, then
 * stacks go, then waits. The last part is kept for the totals of threads that end. */
enum { FILL_WAKES_READER = 1, FILL_ENDS_ALLOWANCE = 4, FILL_ENDS_STACKS = 12, FILL_ENDS_WAITS = 15 };

INLINE u64 ring_fill(void)
{
    return ring_query(&messages, RING_UNREAD_BYTES) * 16 / settings.ring_bytes;
}

INLINE u64 period_at(u64 fill)
{
    u64 period = settings.period_ns << (fill > FILL_ENDS_ALLOWANCE ? fill - FILL_ENDS_ALLOWANCE : 0);
    return period < settings.threshold_ns ? period : settings.threshold_ns;
}

/* The reader also comes by on a timer. Waking it for each message would cause more switches to record. */
INLINE bool send(void *message, u64 size, u64 fill)
{
    return !ring_write(&messages, message, size, fill >= FILL_WAKES_READER ? RING_FORCE_WAKEUP : RING_NO_WAKEUP);
}

INLINE bool spend_allowance(struct desk *desk, u64 now)
{
    u64 spent_until = desk->allowance_spent_until > now ? desk->allowance_spent_until : now;
    if (spent_until - now >= (u64)ALLOWANCE * REFILL_NS)
        return false;
    desk->allowance_spent_until = spent_until + REFILL_NS;
    return true;
}

/* Adds a wait shorter than `period` to the sampled time, and returns how much time it stands for. It can
 * cover the point of the current stratum and that of the next, but no third. */
INLINE u64 sample(struct clock *clock, u64 wait_ns, u64 period)
{
    u64 weight = 0;
    clock->sampled_ns += wait_ns;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (clock->sampled_ns <= clock->next_point)
            break;
        weight += clock->stratum_ns;
        clock->next_point = clock->stratum_end + random_u32() % period;
        clock->stratum_ns = period;
        clock->stratum_end += period;
    }
    return weight;
}

/* To explain a wait it takes the waits of other threads at the same moment. So then it is time itself that
 * is cut into strata, each with one point for all threads. */
enum { FINEST_SHIFT = 20 };

INLINE u32 period_shift(void)
{
    return FINEST_SHIFT + (requested(REQUEST_DOUBLINGS) & 15);
}

INLINE u64 point_in(u64 stratum, u32 shift)
{
    u64 hash = stratum * 0x9e3779b97f4a7c15;
    return stratum << shift | ((hash ^ hash >> 32) * 0xd6e8feb86659fd93) >> (64 - shift);
}

INLINE u64 first_point(u64 since, u32 shift)
{
    u64 point = point_in(since >> shift, shift);
    return point >= since ? point : point_in((since >> shift) + 1, shift);
}

/* How much time a wait shorter than a stratum stands for. */
INLINE u64 weight_of_points(u64 since, u64 until, u32 shift)
{
    u64 first = first_point(since, shift);
    return first >= until ? 0 : (first_point(first + 1, shift) < until ? 2ull : 1ull) << shift;
}

/* How much of the open wait has been spent ready to run. A waker can be a little ahead of the switch. */
INLINE u64 queued_part(struct clock *clock, u64 since, u64 wait_ns)
{
    enum { AHEAD_NS = 50000 };
    u64 woken_at = ONCE(clock->woken_at);
    if (!clock->state || since - woken_at < AHEAD_NS)
        return wait_ns;
    return woken_at - since < wait_ns ? wait_ns - (woken_at - since) : 0;
}

INLINE void fill_header(struct header *header, struct clock *clock, u64 now)
{
    *header = (struct header){
        .account = clock->account,
        .time = now,
        .before_ns = ONCE(clock->total_ns),
        .lost_ns = clock->lost_ns,
        .pid = clock->pid,
        .tid = clock->tid,
        .cpu = clock->cpu,
        .inner_tid = clock->inner_tid,
    };
}

INLINE void fill_wait(struct header *header, struct task_struct *task, struct clock *clock, u64 since, u64 wait_ns)
{
    header->kind = MESSAGE_WAIT;
    header->wait_ns = wait_ns;
    header->since = since;
    if (!settings.explains)
        return;
    header->queued_ns = queued_part(clock, since, wait_ns);
    header->flags = (clock->state & STATE_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE : 0) |
                    (since + wait_ns >= ONCE(end_time) ? WAIT_OPEN : 0) |
                    (has_signal(task) ? WAIT_INTERRUPTED : 0);
    if (clock->state && header->queued_ns) {
        header->waker = clock->waker;
        header->flags |= clock->waker_flags;
    }
}

INLINE void fill_totals(struct header *header, struct clock *clock, u64 now)
{
    fill_header(header, clock, now < ONCE(end_time) ? now : ONCE(end_time));
    header->kind = MESSAGE_TOTALS;
    header->since = clock->opened_at > begin_time ? clock->opened_at : begin_time;
    header->queued_ns = clock->queued_ns;
}

INLINE u64 size_with_stacks(struct message *message, u64 kernel_bytes)
{
    u64 size = __builtin_offsetof(struct message, stacks) + kernel_bytes + (u64)ONCE(message->user.pieces) * PIECE_BYTES;
    OPAQUE(size);
    return size > sizeof *message ? sizeof *message : size;
}

/* Adds the stacks to a message, and returns its size. */
INLINE u64 fill_stacks(struct message *message, void *context, struct task_struct *task, struct clock *clock,
                       const enum vantage vantage)
{
    u64 kernel_bytes = 0;
    if (vantage == RESUMED)
        kernel_bytes = own_kernel_stack(context, message->stacks, MAX_KERNEL_FRAMES * 8, 0);
    else if (vantage != MOVED_ON)
        kernel_bytes = task_kernel_stack(task, message->stacks, MAX_KERNEL_FRAMES * 8, 0);
    OPAQUE(kernel_bytes);
    if (kernel_bytes > MAX_KERNEL_FRAMES * 8)
        kernel_bytes = 0;
    message->header.kernel_frames = kernel_bytes / 8;

    /* In the middle of an exec the registers are the old program's and the memory is the new one's. */
    bool has_user_state = task->self_exec_id == clock->exec_id;
    u8 *stack = message->stacks + kernel_bytes;
    if (has_user_state && (vantage == RESUMED || (vantage == REMOTE && !settings.copies_at_switch_out)))
        copy_stack(stack, &message->user, task, vantage == REMOTE);
    else if (has_user_state && settings.copies_at_switch_out)
        fetch_stack(stack, &message->user, &clock->aside, task);
    else
        clear_user_state(&message->user);
    return size_with_stacks(message, kernel_bytes);
}

/* The part of the wait from `since` to `until` that lies inside the recording. */
INLINE u64 length_of(u64 since, u64 until)
{
    u64 end = ONCE(end_time);
    if (until > end)
        until = end;
    return until > since ? until - since : 0;
}

/* When a thread whose return went unseen came back, judged by how long it has run since it left. */
INLINE u64 inferred_return(struct task_struct *task, struct clock *clock, u64 now)
{
    return now - (task->se.sum_exec_runtime - clock->ran_ns);
}
