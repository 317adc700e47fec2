/* A thread's off-CPU clock, and the choice of which waits to send with their stacks. */
#pragma once

#include "off_cpu.h"

/* Sampling needs many waits to be accurate, so each CPU has an allowance of waits below the period that it
 * may send for their own sake, and regains one in every REFILL_NS. A short recording is thereby exact, and
 * the cost of a long one bounded. A wait below BRIEF_NS is not worth the cost of its stack. */
enum { ALLOWANCE = 16384, REFILL_NS = 1000000, BRIEF_NS = 40000 };

const volatile struct settings settings = {};

/* When the recording ended. Until then, never. */
u64 end_time = -1;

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
    struct user_state aside;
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

/* Programs that can interrupt one another each build their messages in a desk of their own. */
enum desk_user { DESK_SCHEDULER, DESK_EXEC, DESK_EXIT, DESK_ITERATOR, DESKS };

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
    };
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

    u64 size = __builtin_offsetof(struct message, stacks) + kernel_bytes + (u64)ONCE(message->user.pieces) * PIECE_BYTES;
    OPAQUE(size);
    return size > sizeof *message ? sizeof *message : size;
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

/* Sends a wait if it is due, as a sample of the short ones or for its own sake. Returns its length. */
INLINE u64 offer_wait(void *context, struct task_struct *task, struct clock *clock, u64 wait_ns, u64 now,
                      const enum vantage vantage, u32 desk_user)
{
    struct desk *desk = map_lookup(&desks, &desk_user);
    if (!desk)
        return wait_ns;
    u64 fill = ring_fill(), period = period_at(fill), weight_ns = 0;
    bool stands_alone = wait_ns >= period || now >= ONCE(end_time) ||
                        (wait_ns >= BRIEF_NS && fill < FILL_ENDS_ALLOWANCE && spend_allowance(desk, now));
    if (!stands_alone) {
        weight_ns = sample(clock, wait_ns, period);
        if (!weight_ns)
            return wait_ns;
    }

    struct message *message = &desk->message;
    fill_header(&message->header, clock, now);
    u64 size = fill < FILL_ENDS_STACKS ? fill_stacks(message, context, task, clock, vantage) : 0;
    if (vantage == SWITCHED_IN && stands_alone) {
        /* The thread has gone on waiting while its stacks were read. */
        message->header.time = monotonic_ns();
        wait_ns = length_of(clock->off_since, message->header.time);
    }
    message->header.wait_ns = wait_ns;
    message->header.weight_ns = weight_ns;
    if (size && send(message, size, fill)) {
        clock->sent_ns = clock->total_ns + wait_ns;
    } else if (fill < FILL_ENDS_WAITS && send(message, sizeof message->header, fill)) {
        clock->sent_ns = clock->total_ns + wait_ns;
        COUNT_LOSS(stacks, 1);
    } else {
        clock->lost_ns += wait_ns;
        COUNT_LOSS(waits, 1);
    }
    return wait_ns;
}

/* Ends the thread's open wait. */
INLINE void close_wait(void *context, struct task_struct *task, struct clock *clock, u64 now,
                       const enum vantage vantage, const enum desk_user desk_user)
{
    u64 wait_ns = length_of(clock->off_since, vantage == MOVED_ON ? inferred_return(task, clock, now) : now);
    bool is_plain = wait_ns < BRIEF_NS && wait_ns < settings.period_ns && now < ONCE(end_time);
    if (is_plain && clock->sampled_ns + wait_ns <= clock->next_point)
        clock->sampled_ns += wait_ns;
    else if (wait_ns)
        wait_ns = offer_wait(context, task, clock, wait_ns, now, vantage, desk_user);

    /* The final pass reads these two in the opposite order, so it never finds a wait in both. */
    ONCE(clock->off_since) = 0;
    ONCE(clock->total_ns) += wait_ns;
}

/* Sends the last word on the current task's account. */
INLINE void close_account(void *context, struct task_struct *task, struct clock *clock, const enum desk_user desk_user)
{
    u64 now = monotonic_ns();
    if (clock->off_since)
        close_wait(context, task, clock, now, MOVED_ON, desk_user);
    if (clock->total_ns == clock->sent_ns)
        return;
    struct header header;
    fill_header(&header, clock, now);
    if (!send(&header, sizeof header, ring_fill()))
        COUNT_LOSS(stray_ns, clock->total_ns - clock->sent_ns);
    clock->sent_ns = clock->total_ns;
}
