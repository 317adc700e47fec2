/* Sends the strings that system calls are given, such as paths.
 *
 * A string is read as its call begins. If its page is not in memory then, it is read as the call ends, by
 * which time the kernel has fetched it. An exec leaves nothing to read, so its path is the kernel's copy.
 */
#include "targets.h"

enum { ARGUMENTS = 6, CALLS = 1024, MAX_STRING = 4096, IN_32_BIT_CALL = 0x2 };

/* `src/strings.rs` is the other half of these two. */
struct settings {
    u32 scope;
    u32 follows_children;
    u32 wakeup_bytes;
    u8 wanted[2][CALLS]; /* For 64-bit calls and then 32-bit ones, a bit for each argument to read. */
};

struct message {
    u64 time; /* When the call began. */
    u64 address;
    u32 pid, tid;
    u8 text[MAX_STRING]; /* Sent up to its NUL. */
};

/* A thread is traced if it has one of these. */
struct call {
    u64 time;
    u64 unread[ARGUMENTS];
    u32 pid, tid;
    bool has_unread;
};

struct thread_info___x86 {
    u32 status;
} RELOCATED;

struct linux_binprm {
    const char *filename;
} RELOCATED;

static long (*const read_user_string)(void *to, u32 size, u64 from) = (void *)114;
static long (*const read_kernel_string)(void *to, u32 size, const void *from) = (void *)115;

const volatile struct settings settings = {};

TASK_STORAGE(calls, struct call);

struct {
    MAP_NUMBER(type, MAP_RING);
    MAP_NUMBER(max_entries, 4096);
} messages SECTION(".maps");

/* A program may be preempted by another, but never by itself, so each has its own draft. */
enum sender { ON_ENTER, ON_EXIT, ON_EXEC, SENDERS };

struct {
    MAP_NUMBER(type, MAP_PER_CPU_ARRAY);
    MAP_NUMBER(max_entries, SENDERS);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct message);
} drafts SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u64);
} losses SECTION(".maps");

INLINE struct call *call_of(struct task_struct *task, bool creates)
{
    return task_storage(&calls, task, NULL, creates ? STORAGE_CREATE : 0);
}

/* Sends the string at `address`, or the kernel's `copy` of it. Returns whether it could be read. */
INLINE bool send(u32 sender, struct call *call, u64 address, const char *copy)
{
    struct message *message = map_lookup(&drafts, &sender);
    if (!message)
        return false;
    u64 size = copy ? read_kernel_string(message->text, MAX_STRING, copy)
                    : read_user_string(message->text, MAX_STRING, address);
    OPAQUE(size);
    if (size > MAX_STRING)
        return false;
    message->time = call->time;
    message->address = address;
    message->pid = call->pid;
    message->tid = call->tid;
    bool is_filling = ring_query(&messages, RING_UNREAD_BYTES) > settings.wakeup_bytes;
    size += sizeof *message - MAX_STRING;
    if (ring_write(&messages, message, size, is_filling ? RING_FORCE_WAKEUP : RING_NO_WAKEUP)) {
        u32 first = 0;
        u64 *lost = map_lookup(&losses, &first);
        if (lost)
            __sync_fetch_and_add(lost, 1);
    }
    return true;
}

SECTION("tp_btf/sys_enter")
int on_enter(u64 *arguments)
{
    struct task_struct *task = current_task();
    u64 is_narrow = !!(((struct thread_info___x86 *)&task->thread_info)->status & IN_32_BIT_CALL);
    u64 number = arguments[1];
    OPAQUE(number);
    if (number >= CALLS)
        return 0;
    u8 wanted = is_narrow ? settings.wanted[1][number] : settings.wanted[0][number];
    if (!wanted)
        return 0;
    struct call *call = call_of(task, settings.scope == SCOPE_EVERYTHING && is_stranger(task));
    if (!call)
        return 0;
    call->time = monotonic_ns();
    call->pid = visible_id(task->group_leader);
    call->tid = visible_id(task);

    /* Where the arguments are among the saved registers. */
    const u8 wide[ARGUMENTS] = {14, 13, 12, 7, 9, 8}, narrow[ARGUMENTS] = {5, 11, 12, 13, 14, 4};
    u64 *registers = task_registers(task);
#pragma unroll
    for (u32 index = 0; index < ARGUMENTS; index++) {
        u64 address = 0;
        if (wanted >> index & 1)
            address = is_narrow ? (u32)ONCE(registers[narrow[index]]) : ONCE(registers[wide[index]]);
        if (address && !send(ON_ENTER, call, address, NULL)) {
            call->unread[index] = address;
            call->has_unread = true;
        }
    }
    return 0;
}

SECTION("tp_btf/sys_exit")
int on_exit(void)
{
    struct call *call = call_of(current_task(), false);
    if (!call || !call->has_unread)
        return 0;
    call->has_unread = false;
#pragma unroll
    for (u32 index = 0; index < ARGUMENTS; index++) {
        if (call->unread[index])
            send(ON_EXIT, call, call->unread[index], NULL);
        call->unread[index] = 0;
    }
    return 0;
}

SECTION("tp_btf/sched_process_exec")
int on_exec(u64 *arguments)
{
    struct call *call = call_of((void *)arguments[0], false);
    if (!call)
        return 0;
    /* Only execve has its path first. The copy of execveat's is joined to its directory. */
    const char *path = ((struct linux_binprm *)arguments[2])->filename;
    if (call->unread[0] && path)
        send(ON_EXEC, call, call->unread[0], path);
    call->unread[0] = call->unread[1] = 0;
    return 0;
}

SECTION("tp_btf/sched_process_fork")
int on_fork(u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0];
    if (settings.follows_children && (call_of(parent, false) || is_listed(parent, settings.scope)))
        call_of((void *)arguments[1], true);
    return 0;
}

SECTION("iter/task")
int adopt(struct task_iteration *iteration)
{
    if (!recorder_namespace)
        learn_recorder();
    struct task_struct *task = iteration->task;
    if (!task)
        ONCE(has_adopted) = true;
    else if (is_listed(task, settings.scope))
        call_of(task, true);
    return 0;
}
