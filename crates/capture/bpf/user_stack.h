/* Copies of a thread's user registers and stack, for unwinding in user space.
 *
 * Any page of a stack may be absent: it may end early, or hold a buffer that was never touched, with the
 * callers' frames beyond it. So what can't be read at once is read in aligned pieces, none of which crosses a page.
 */
#pragma once

#include "kernel.h"

enum {
    PIECE_BYTES = 1024,
    PIECES_PER_PART = 3,
    PART_BYTES = PIECES_PER_PART * PIECE_BYTES,
    PARTS = 6,
    PIECES = PARTS * PIECES_PER_PART,
    STACK_BYTES = PIECES * PIECE_BYTES,
    PAGE_BYTES = 4096,
};

/* Describes a copy, which starts at the piece that holds the stack pointer. */
struct user_state {
    struct user_registers registers; /* `ip` is 0 if the thread has no user state. */
    u32 pieces;                      /* The length of the copy. */
    u32 unread;                      /* A bit for each piece that could not be read. */
};

/* A stack set aside while its thread waits. It is kept in parts because some kernels refuse task storage
 * of over a page. The kernel frees them with the thread. */
struct part {
    u8 bytes[PART_BYTES];
};

TASK_STORAGE(part_0, struct part);
TASK_STORAGE(part_1, struct part);
TASK_STORAGE(part_2, struct part);
TASK_STORAGE(part_3, struct part);
TASK_STORAGE(part_4, struct part);
TASK_STORAGE(part_5, struct part);

INLINE u8 *part_of(struct task_struct *task, const u32 index, u64 flags)
{
    void *const maps[PARTS] = {&part_0, &part_1, &part_2, &part_3, &part_4, &part_5};
    return task_storage(maps[index], task, NULL, flags);
}

/* Allocates the parts ahead of need, outside the scheduler's locks. */
INLINE void reserve_parts(struct task_struct *task)
{
#pragma unroll
    for (u32 index = 0; index < PARTS; index++)
        part_of(task, index, STORAGE_CREATE);
}

INLINE void clear_user_state(struct user_state *state)
{
    state->registers.ip = 0;
    state->pieces = 0;
    state->unread = 0;
}

/* Reads the registers and decides how much stack to copy. The main thread's frames end where the kernel
 * put its arguments, and another thread's end below its thread pointer. Stopping there saves both the
 * copying and the page fault that would find the end. */
INLINE void plan_copy(struct user_state *state, struct task_struct *task)
{
    clear_user_state(state);
    struct mm_struct *mm = task->mm;
    if (!mm || task->flags & TASK_KERNEL_THREAD)
        return;
    read_kernel(&state->registers, sizeof state->registers, task_registers(task));

    u64 sp = state->registers.sp, start = sp & -(u64)PIECE_BYTES, bytes = STACK_BYTES;
    u64 arguments = mm->start_stack, thread_pointer = task->thread.fsbase;
    if (arguments - sp < STACK_BYTES - PIECE_BYTES)
        bytes = arguments - start;
    else if (thread_pointer - sp < STACK_BYTES - PIECE_BYTES)
        bytes = thread_pointer - start;
    state->pieces = (bytes + PIECE_BYTES - 1) / PIECE_BYTES;
}

/* `remote` reads a task other than the current one, which only a program that may sleep can do. */
INLINE void copy_part(u8 *to, const u32 index, struct user_state *state, struct task_struct *task,
                      const bool remote)
{
    /* A read costs more than its bytes do. */
    if (!remote && !ONCE(state->unread)) {
        u64 bytes = (u64)(ONCE(state->pieces) - index * PIECES_PER_PART) * PIECE_BYTES;
        if (index * PIECES_PER_PART >= ONCE(state->pieces))
            return;
        OPAQUE(bytes);
        if (bytes > PART_BYTES)
            bytes = PART_BYTES;
        if (!read_user(to, bytes, (state->registers.sp & -(u64)PIECE_BYTES) + index * PART_BYTES))
            return;
    }
#pragma unroll
    for (u32 i = 0; i < PIECES_PER_PART; i++, to += PIECE_BYTES) {
        const u32 piece = index * PIECES_PER_PART + i;
        if (piece >= ONCE(state->pieces))
            return;
        u64 from = (state->registers.sp & -(u64)PIECE_BYTES) + piece * PIECE_BYTES;
        bool page_has_failed = from % PAGE_BYTES && ONCE(state->unread) << 1 >> piece & 1;
        if (page_has_failed || (remote ? read_task(to, PIECE_BYTES, from, task, 0) : read_user(to, PIECE_BYTES, from)))
            ONCE(state->unread) |= 1u << piece;
    }
}

/* Copies the stack to `to`, which holds STACK_BYTES. */
INLINE void copy_stack(u8 *to, struct user_state *state, struct task_struct *task, const bool remote)
{
    plan_copy(state, task);
#pragma unroll
    for (u32 index = 0; index < PARTS; index++)
        copy_part(to + index * PART_BYTES, index, state, task, remote);
}

/* Copies the stack to the task's parts. */
INLINE void set_stack_aside(struct user_state *state, struct task_struct *task, const bool remote)
{
    plan_copy(state, task);
#pragma unroll
    for (u32 index = 0; index < PARTS; index++) {
        if (index * PIECES_PER_PART >= ONCE(state->pieces))
            return;
        u8 *part = part_of(task, index, STORAGE_CREATE);
        if (!part) {
            state->pieces = index * PIECES_PER_PART;
            return;
        }
        copy_part(part, index, state, task, remote);
    }
}

/* Copies the stack that `aside` describes from the task's parts to `to`, which holds STACK_BYTES. */
INLINE void fetch_stack(u8 *to, struct user_state *state, const struct user_state *aside, struct task_struct *task)
{
    read_kernel(state, sizeof *state, aside);
#pragma unroll
    for (u32 index = 0; index < PARTS; index++) {
        if (index * PIECES_PER_PART >= ONCE(state->pieces))
            return;
        u8 *part = part_of(task, index, 0);
        if (!part) {
            state->pieces = index * PIECES_PER_PART;
            return;
        }
        read_kernel(to + index * PART_BYTES, PART_BYTES, part);
    }
}
