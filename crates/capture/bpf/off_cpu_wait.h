/* The end of a wait, and the choice of which waits to send with their stacks. */
#pragma once

#include "off_cpu_cause.h"

/* Sends a wait if it is due, as a sample of the short ones or for its own sake. Returns its length. */
INLINE u64 offer_wait(void *context, struct task_struct *task, struct clock *clock, u64 wait_ns, u64 now,
                      const enum vantage vantage, u32 desk_user)
{
    struct desk *desk = map_lookup(&desks, &desk_user);
    if (!desk)
        return wait_ns;
    u32 shift = settings.explains ? period_shift() : FINEST_SHIFT;
    u64 fill = ring_fill(), period = settings.explains ? 1ull << shift : period_at(fill);
    u64 since = clock->off_since, weight_ns = 0;
    bool has_room = fill < FILL_ENDS_ALLOWANCE && shift == FINEST_SHIFT;
    bool stands_alone = wait_ns >= period || now >= ONCE(end_time) || clock->is_paid_for ||
                        (wait_ns >= BRIEF_NS && has_room && spend_allowance(desk, now));
    if (!stands_alone) {
        weight_ns = settings.explains ? weight_of_points(since, since + wait_ns, shift) : sample(clock, wait_ns, period);
        if (!weight_ns)
            return wait_ns;
    }

    struct message *message = &desk->message;
    fill_header(&message->header, clock, now);
    if (settings.explains && clock->state && vantage != MOVED_ON && fill < FILL_ENDS_STACKS)
        send(message, fill_call(message, task, clock->state, vantage), fill);
    u64 size = fill < FILL_ENDS_STACKS ? fill_stacks(message, context, task, clock, vantage) : 0;
    if (vantage == SWITCHED_IN && stands_alone) {
        /* The thread has gone on waiting while its stacks were read. */
        message->header.time = monotonic_ns();
        wait_ns = length_of(clock->off_since, message->header.time);
    }
    fill_wait(&message->header, task, clock, since, wait_ns);
    message->header.weight_ns = weight_ns;
    message->header.point = settings.explains ? first_point(since, shift) : 0;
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
    bool has_point = settings.explains ? first_point(clock->off_since, period_shift()) < clock->off_since + wait_ns
                                       : clock->sampled_ns + wait_ns > clock->next_point;
    if (is_plain && !has_point)
        clock->sampled_ns += wait_ns;
    else if (wait_ns)
        wait_ns = offer_wait(context, task, clock, wait_ns, now, vantage, desk_user);
    if (settings.explains) {
        clock->queued_ns += queued_part(clock, clock->off_since, wait_ns);
        clock->woken_at = clock->is_paid_for = 0;
    }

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
    clock->is_closed = true;
    if (!clock->account || !begin_time || (!settings.explains && !clock->total_ns))
        return;
    struct header header;
    fill_totals(&header, clock, now);
    header.flags = true;
    if (!send(&header, sizeof header, ring_fill()))
        COUNT_LOSS(stray_ns, clock->total_ns - clock->sent_ns);
    clock->sent_ns = clock->total_ns;
}
