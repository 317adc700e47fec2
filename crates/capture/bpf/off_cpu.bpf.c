/* Measures the time that threads spend off the CPU, and sends the stacks of their waits.
 *
 * A thread is traced if it has a clock. `adopt` gives one to the targets that exist and `on_fork` to those
 * that come later, so any other task costs one failed lookup a switch. `begin` starts the clocks, and
 * `flush` stops and reads them.
 *
 * A waiting thread's user stack does not change. Where the kernel has `sched_exit_tp`, `on_resume` copies it
 * after the wait, and only if the wait is to be sent. Elsewhere `on_switch` sets it aside before each wait.
 */
#include "off_cpu_wait.h"
#include "owners.h"

u64 accounts_opened;

INLINE bool is_target(struct task_struct *task)
{
    return settings.scope == SCOPE_EVERYTHING ? is_stranger(task) : is_listed(task, settings.scope);
}

/* Whether a wait that begins now on `cpu` counts. */
INLINE bool is_watched(struct task_struct *task, u32 cpu)
{
    return (!settings.filters_cpus || settings.cpus[cpu / 64 % (MAX_CPUS / 64)] >> cpu % 64 & 1) &&
           (settings.user == -1ull || user_of(task) == settings.user) &&
           (!settings.cgroups[0] || is_in_cgroups(task, settings.cgroups, MAX_CGROUPS));
}

INLINE struct clock *clock_of(struct task_struct *task)
{
    return task_storage(&clocks, task, NULL, 0);
}

INLINE struct clock *give_clock(struct task_struct *task)
{
    struct clock *clock = task_storage(&clocks, task, NULL, STORAGE_CREATE);
    if (!clock)
        COUNT_LOSS(threads, 1);
    else if (settings.copies_at_switch_out)
        reserve_parts(task);
    return clock;
}

INLINE void open_account(struct task_struct *task, struct clock *clock)
{
    ONCE(clock->account) = 0;
    clock->total_ns = clock->sent_ns = clock->lost_ns = 0;
    /* The first stratum is tiny, so that the briefest of threads has one stack to give its time to. */
    clock->sampled_ns = clock->next_point = 0;
    clock->stratum_ns = clock->stratum_end = 1;
    clock->exec_id = task->self_exec_id;
    clock->pid = visible_id(task->group_leader);
    clock->tid = visible_id(task);
    clock->awaits_exec = clock->is_closed = false;
    clock->awaits_first_wait = !ONCE(begin_time);
    if (settings.explains) {
        struct pid *pid = task->thread_pid;
        clock->inner_tid = number_at(pid, pid->level).nr;
        clock->opened_at = monotonic_ns();
        clock->queued_ns = 0;
    }
    ONCE(clock->account) = __sync_fetch_and_add(&accounts_opened, 1) + 1;
}

INLINE void switch_out(void *context, struct task_struct *task, struct clock *clock, u64 now, u32 state)
{
    if (clock->off_since)
        close_wait(context, task, clock, now, MOVED_ON, DESK_SCHEDULER);
    clock->awaits_first_wait = false;

    u32 cpu = task->thread_info.cpu;
    if (task->flags & TASK_EXITING || now >= ONCE(end_time) || !is_watched(task, cpu))
        return;
    if (settings.copies_at_switch_out)
        set_stack_aside(&clock->aside, task, false);
    clock->cpu = cpu;
    clock->state = state;
    clock->ran_ns = task->se.sum_exec_runtime;
    ONCE(clock->off_since) = now;
}

SECTION("tp_btf/sched_switch")
int on_switch(u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    u64 now = 0;

    struct clock *clock = clock_of(previous);
    if (clock && clock->account && begin_time) {
        bool is_preempted = (u8)arguments[0];
        now = monotonic_ns();
        switch_out(arguments, previous, clock, now, is_preempted ? 0 : arguments[3]);
    }

    clock = clock_of(next);
    if (!clock || !clock->off_since)
        return 0;
    now = now ?: monotonic_ns();
    if (settings.copies_at_switch_out)
        close_wait(arguments, next, clock, now, SWITCHED_IN, DESK_SCHEDULER);
    else
        clock->switched_in = now;
    return 0;
}

/* This runs a few microseconds after the switch, which are CPU time. So the wait ends at the switch, unless
 * the kernel failed to report it. */
SECTION("tp_btf/sched_exit_tp")
int on_resume(u64 *arguments)
{
    bool has_switched = (u8)arguments[0];
    if (!has_switched)
        return 0;
    struct task_struct *task = current_task();
    struct clock *clock = clock_of(task);
    if (!clock || !clock->off_since)
        return 0;
    u64 end = clock->switched_in > clock->off_since ? clock->switched_in : monotonic_ns();
    close_wait(arguments, task, clock, end, RESUMED, DESK_SCHEDULER);
    return 0;
}

SECTION("tp_btf/sched_waking")
int on_waking(u64 *arguments)
{
    struct clock *clock = clock_of((void *)arguments[0]);
    if (clock && clock->account && begin_time)
        note_waking(arguments, clock);
    return 0;
}

SECTION("tp_btf/sched_process_fork")
int on_fork(u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    bool is_traced;
    if (settings.scope == SCOPE_EVERYTHING) {
        is_traced = is_target(child);
    } else {
        struct clock *clock = clock_of(parent);
        is_traced = settings.follows_children && (clock ? !clock->awaits_exec : is_target(parent));
    }
    struct clock *clock = is_traced ? give_clock(child) : NULL;
    if (!clock)
        return 0;
    open_account(child, clock);
    /* An account that is to add up begins with the wait for a first CPU. */
    if (settings.explains && begin_time && clock->opened_at < ONCE(end_time))
        ONCE(clock->off_since) = clock->opened_at;
    return 0;
}

/* An exec starts a new account: the thread has a new name, new mappings and perhaps a new id. */
SECTION("tp_btf/sched_process_exec")
int on_exec(u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct clock *clock = clock_of(task);
    if (clock)
        close_account(arguments, task, clock, DESK_EXEC);
    else if (settings.scope == SCOPE_EVERYTHING && is_target(task))
        clock = give_clock(task); /* A kernel thread has become a program. */
    if (clock)
        open_account(task, clock);
    return 0;
}

SECTION("tp_btf/sched_process_exit")
int on_exit(u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct clock *clock = clock_of(task);
    if (clock)
        close_account(arguments, task, clock, DESK_EXIT);
    return 0;
}

SECTION("iter.s/task")
int adopt(struct task_iteration *iteration)
{
    struct task_struct *task = iteration->task;
    if (!task) {
        has_adopted = true;
        return 0;
    }
    if (!recorder_namespace)
        learn_recorder();
    if (task->flags & TASK_EXITING || !is_target(task) || clock_of(task))
        return 0;
    struct clock *clock = give_clock(task);
    if (clock && settings.scope == SCOPE_COMMAND)
        clock->awaits_exec = true;
    else if (clock)
        open_account(task, clock);
    return 0;
}

/* Opens a wait for each thread that is already off the CPU. Should one be returning at this very moment,
 * its next switch finds the wait still open and infers its end. */
SECTION("iter.s/task")
int begin(struct task_iteration *iteration)
{
    if (!begin_time)
        ONCE(begin_time) = monotonic_ns();
    struct task_struct *task = iteration->task;
    if (!task)
        return 0;
    struct clock *clock = clock_of(task);
    u64 ran_ns = task->se.sum_exec_runtime;
    u32 cpu = task->thread_info.cpu;
    if (!clock || !clock->awaits_first_wait || task->flags & TASK_EXITING || is_on_cpu(task) || !is_watched(task, cpu))
        return 0;
    if (settings.copies_at_switch_out)
        set_stack_aside(&clock->aside, task, true);
    if (!ONCE(clock->awaits_first_wait))
        return 0;
    clock->awaits_first_wait = false;
    clock->cpu = cpu;
    clock->ran_ns = ran_ns;
    clock->state = task->__state;
    __sync_val_compare_and_swap(&clock->off_since, 0, begin_time);
    return 0;
}

INLINE void write_out(struct task_iteration *iteration, void *message, u64 size)
{
    u32 length = size;
    seq_write(iteration->meta->seq, &length, sizeof length);
    seq_write(iteration->meta->seq, message, size);
}

/* Writes each clock with its open wait, and if asked ends the recording. It changes no clock, so it can run
 * beside the other programs: a thread that returns meanwhile sends the same span of its clock itself. */
SECTION("iter.s/task")
int flush(struct task_iteration *iteration)
{
    u64 now = monotonic_ns();
    if (end_time > now && requested(REQUEST_END))
        ONCE(end_time) = now;

    struct task_struct *task = iteration->task;
    if (!task)
        return 0;
    u32 desk_user = DESK_ITERATOR;
    struct desk *desk = map_lookup(&desks, &desk_user);
    struct clock *clock = clock_of(task);
    if (!desk || !clock || !clock->account)
        return 0;

    struct message *message = &desk->message;
    struct header totals;
    fill_totals(&totals, clock, now);
    u64 since = ONCE(clock->off_since), wait_ns = since ? length_of(since, inferred_return(task, clock, now)) : 0;
    if (wait_ns) {
        fill_header(&message->header, clock, totals.time);
        if (settings.explains && clock->state)
            write_out(iteration, message, fill_call(message, task, clock->state, REMOTE));
        u64 size = fill_stacks(message, iteration, task, clock, REMOTE);
        fill_wait(&message->header, task, clock, since, wait_ns);
        /* A thread that has returned meanwhile has told of the wait itself, or had no room to. */
        if (ONCE(clock->off_since) == since && message->header.before_ns == totals.before_ns) {
            write_out(iteration, message, size);
            totals.before_ns += wait_ns;
            totals.queued_ns += message->header.queued_ns;
        } else {
            fill_totals(&totals, clock, now);
        }
    }
    /* An account that is closed has had its last word, or has been sent as stray time. */
    if (!ONCE(clock->is_closed) && ONCE(clock->account) == totals.account)
        write_out(iteration, &totals, sizeof totals);
    return 0;
}
