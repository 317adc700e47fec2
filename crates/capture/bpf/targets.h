/* Which tasks a recording is of. A program's `adopt` iterator runs once as the recorder, and marks them. */
#pragma once

#include "kernel.h"

enum scope {
    SCOPE_EVERYTHING,
    SCOPE_PROCESSES, /* `targets` holds process ids. */
    SCOPE_THREADS,   /* `targets` holds thread ids. */
    SCOPE_COMMAND,   /* `targets` holds a process that counts from its next exec. */
};

struct {
    MAP_NUMBER(type, MAP_HASH);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u32);
} targets SECTION(".maps");

bool has_adopted;

/* Learnt by `adopt`, which runs as the recorder. */
u64 recorder_namespace;
u32 recorder_namespace_level;
int recorder_tgid;

INLINE struct upid number_at(struct pid *pid, u32 level)
{
    struct upid number = {};
    read_kernel(&number, sizeof number, (void *)&pid->numbers + level * sizeof number);
    return number;
}

/* The task's id in the recorder's pid namespace, or 0 if it has none there. */
INLINE u32 visible_id(struct task_struct *task)
{
    struct pid *pid = task->thread_pid;
    if (!pid || pid->level < recorder_namespace_level)
        return 0;
    struct upid number = number_at(pid, recorder_namespace_level);
    return (u64)number.ns == recorder_namespace ? number.nr : 0;
}

INLINE void learn_recorder(void)
{
    struct task_struct *recorder = current_task();
    struct pid *pid = recorder->thread_pid;
    recorder_tgid = recorder->tgid;
    recorder_namespace_level = pid->level;
    ONCE(recorder_namespace) = (u64)number_at(pid, recorder_namespace_level).ns;
}

/* Whether the task belongs in a system-wide recording. What the recorder does would feed itself: each
 * message gives it cause to run, call and wait again. */
INLINE bool is_stranger(struct task_struct *task)
{
    return ONCE(recorder_namespace) && task->tgid != recorder_tgid && !(task->flags & TASK_KERNEL_THREAD) &&
           visible_id(task);
}

/* Whether `targets` names the task. Once they are adopted, a listed number may have passed to another. */
INLINE bool is_listed(struct task_struct *task, u32 scope)
{
    if (!ONCE(recorder_namespace) || task->tgid == recorder_tgid || scope == SCOPE_EVERYTHING || has_adopted)
        return false;
    u32 id = visible_id(scope == SCOPE_THREADS ? task : task->group_leader);
    return map_lookup(&targets, &id);
}
