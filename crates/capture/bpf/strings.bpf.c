/* Sends the strings that system calls are given, such as paths, and the names of their descriptors.
 *
 * A string is read as its call begins. If its page is not in memory then, it is read as the call ends, by
 * which time the kernel has fetched it. An exec leaves nothing to read, so its path is the kernel's copy.
 */
#include "calls.h"
#include "file_name.h"

enum { ARGUMENTS = 6, CALLS = 1024 };

/* Marks a descriptor where a string has its address. */
#define DESCRIPTOR (1ULL << 63)

/* `src/strings` is the other half of these two. */
struct settings {
    u32 scope;
    u32 follows_children;
    u32 wakeup_bytes;
    /* For 64-bit calls and then 32-bit ones, a bit for each argument to read. */
    struct {
        u8 strings, descriptors;
    } wanted[2 * CALLS];
};

struct message {
    u64 time; /* When the call began. */
    u64 address;
    u32 pid, tid;
    struct text text;
};

/* A thread is traced if it has one of these. */
struct call {
    u64 time;
    u64 unread[ARGUMENTS];
    u32 pid, tid;
    bool has_unread;
};

struct linux_binprm {
    const char *filename;
} RELOCATED;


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

INLINE struct call *call_of(struct task_struct *task, bool creates)
{
    return task_storage(&calls, task, NULL, creates ? STORAGE_CREATE : 0);
}

INLINE void post(struct message *message, struct call *call, u64 address)
{
    u64 size = message->text.size;
    OPAQUE(size);
    if (size > MAX_STRING)
        return;
    message->time = call->time;
    message->address = address;
    message->pid = call->pid;
    message->tid = call->tid;
    bool is_filling = ring_query(&messages, RING_UNREAD_BYTES) > settings.wakeup_bytes;
    size += sizeof *message - MAX_STRING;
    if (ring_write(&messages, message, size, is_filling ? RING_FORCE_WAKEUP : RING_NO_WAKEUP))
        count_loss();
}

/* Sends the string at `address`, or the kernel's `copy` of it. Returns whether it could be read. */
INLINE bool send(u32 sender, struct call *call, u64 address, const char *copy)
{
    struct message *message = map_lookup(&drafts, &sender);
    if (!message)
        return false;
    long size = copy ? read_kernel_string(message->text.bytes, MAX_STRING, copy)
                     : read_user_string(message->text.bytes, MAX_STRING, address);
    if (size < 0)
        return false;
    message->text.form = FORM_STRING;
    message->text.size = size;
    post(message, call, address);
    return true;
}

/* Not static, so that the verifier goes through it once and not for each argument. */
__attribute__((noinline)) int send_descriptor(u32 descriptor)
{
    u32 sender = ON_ENTER;
    struct task_struct *task = current_task();
    struct message *message = map_lookup(&drafts, &sender);
    struct call *call = call_of(task, false);
    if (message && call && name_descriptor(task, descriptor, &message->text))
        post(message, call, DESCRIPTOR | descriptor);
    return 0;
}

SECTION("tp_btf/sys_enter")
int on_enter(u64 *arguments)
{
    struct task_struct *task = current_task();
    bool is_narrow = is_in_narrow_call(task);
    u64 entry = arguments[1] < CALLS ? arguments[1] + is_narrow * CALLS : -1;
    OPAQUE(entry);
    if (entry >= 2 * CALLS)
        return 0;
    u8 strings = settings.wanted[entry].strings, descriptors = settings.wanted[entry].descriptors;
    if (!strings && !descriptors)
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
        u64 value = is_narrow ? (u32)ONCE(registers[narrow[index]]) : ONCE(registers[wide[index]]);
        if (descriptors >> index & 1 && (int)value >= 0)
            send_descriptor(value);
        if (strings >> index & 1 && value && !send(ON_ENTER, call, value, NULL)) {
            call->unread[index] = value;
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
