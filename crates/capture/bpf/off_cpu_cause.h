/* What `why` needs beyond a wait's length and stacks: the call that it is in, and who ends it. */
#pragma once

#include "file_name.h"
#include "off_cpu_clock.h"

enum { FILE_TYPE = 0170000, FILE_SOCKET = 0140000 };
enum { FAMILY_UNIX = 1, FAMILY_INET = 2, FAMILY_INET6 = 10, SOCKET_LISTENS = 10 };
/* A poll of up to this many descriptors is taken to wait for the first. The others tend to be for wakeups. */
enum { FEW_DESCRIPTORS = 2 };

struct inode___mode {
    unsigned short i_mode;
} RELOCATED;

struct file___contents {
    struct inode___mode *f_inode;
    void *private_data;
} RELOCATED;

struct in6_addr {
    u8 bytes[16];
};

struct sock_common {
    u32 skc_daddr, skc_rcv_saddr;
    unsigned short skc_dport, skc_num, skc_family;
    u8 skc_state;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
} RELOCATED;

struct sock {
    struct sock_common __sk_common;
    u32 sk_max_ack_backlog;
} RELOCATED;

struct socket {
    struct sock *sk;
} RELOCATED;

struct sockaddr_un {
    unsigned short sun_family;
    char sun_path[108];
} RELOCATED;

struct unix_address {
    struct sockaddr_un name[1];
} RELOCATED;

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
} RELOCATED;

#define HAS_FIELD(place) __builtin_preserve_field_info(place, 2)

/* The server's end has the name. A socket that was accepted shares its listener's. */
INLINE void name_unix_socket(struct unix_sock *socket, struct call *call)
{
    if (!HAS_FIELD(socket->addr))
        return;
    struct unix_address *address = KERNEL(socket->addr);
    struct unix_sock *peer = (void *)KERNEL(socket->peer);
    if (address && call->role == ROLE_CONNECTED)
        call->role = peer ? ROLE_ACCEPTED : ROLE_LISTENING;
    if (!address)
        address = KERNEL(peer->addr);
    if (!address)
        return;
    char *path = address->name[0].sun_path;
    call->text.form = FORM_STRING;
    call->text.size = 0;
    /* An abstract name begins with a NUL. */
    append(&call->text, path + !KERNEL(*path));
}

/* The address is the server's, whichever end this is. A socket that was accepted keeps its listener's backlog. */
INLINE void describe_socket(struct socket *file_socket, struct call *call)
{
    struct sock *socket = KERNEL(file_socket->sk);
    struct sock_common *common = &socket->__sk_common;
    call->family = KERNEL(common->skc_family);
    call->role = KERNEL(common->skc_state) == SOCKET_LISTENS ? ROLE_LISTENING : ROLE_CONNECTED;
    if (call->family == FAMILY_UNIX)
        return name_unix_socket((void *)socket, call);
    if (call->family != FAMILY_INET && call->family != FAMILY_INET6)
        return;

    unsigned short peer_port = KERNEL(common->skc_dport);
    if (!peer_port)
        call->role = ROLE_LISTENING;
    else if (KERNEL(socket->sk_max_ack_backlog))
        call->role = ROLE_ACCEPTED;
    bool is_client = call->role == ROLE_CONNECTED;
    call->port = is_client ? __builtin_bswap16(peer_port) : KERNEL(common->skc_num);
    if (call->family == FAMILY_INET)
        read_kernel(call->address, 4, is_client ? &common->skc_daddr : &common->skc_rcv_saddr);
    else if (HAS_FIELD(common->skc_v6_daddr))
        read_kernel(call->address, 16, is_client ? &common->skc_v6_daddr : &common->skc_v6_rcv_saddr);
}

/* The memory of a thread that is about to run, or has run on, is out of reach. */
INLINE bool read_memory(void *to, u32 size, u64 from, struct task_struct *task, const enum vantage vantage)
{
    return vantage == RESUMED ? !read_user(to, size, from) : vantage == REMOTE && !read_task(to, size, from, task, 0);
}

INLINE void describe_subject(struct call *call, struct task_struct *task, const enum vantage vantage)
{
    u64 number = call->number;
    OPAQUE(number);
    if (number >= MAX_CALLS)
        return;
    u8 place = call->is_narrow ? settings.subjects[1][number] : settings.subjects[0][number];
    u32 descriptor = call->arguments[0];
    if (place == SUBJECT_FUTEX)
        read_memory(call->words, sizeof call->words, call->arguments[0], task, vantage);
    if (place == SUBJECT_FIRST_PATH || place == SUBJECT_SECOND_PATH) {
        u64 path = place == SUBJECT_FIRST_PATH ? call->arguments[0] : call->arguments[1];
        long size = vantage == RESUMED ? read_user_string(call->text.bytes, MAX_COMPONENT, path) : 0;
        call->text.size = size > 0 ? size : 0;
    }
    if (place == SUBJECT_POLLED && call->arguments[1] - 1 < FEW_DESCRIPTORS &&
        read_memory(&descriptor, sizeof descriptor, call->arguments[0], task, vantage))
        place = SUBJECT_DESCRIPTOR;
    if (place != SUBJECT_DESCRIPTOR || !name_descriptor(task, descriptor, &call->text))
        return;
    struct file___contents *file = (void *)file_at(task, descriptor);
    struct inode___mode *inode = KERNEL(file->f_inode);
    call->file_mode = KERNEL(inode->i_mode);
    call->has_file = true;
    if ((call->file_mode & FILE_TYPE) == FILE_SOCKET)
        describe_socket(KERNEL(file->private_data), call);
}

/* Turns a wait's message into one about its call, and returns its size. */
INLINE u64 fill_call(struct message *message, struct task_struct *task, u32 state, const enum vantage vantage)
{
    /* Indices of `user_registers.general`. */
    enum { R10 = 7, BX = 5, CX = 11, DX = 12, SI = 13, DI = 14, NUMBER = 15 };
    struct call *call = &message->call;
    const u64 *registers = task_registers(task);
    __builtin_memset(call, 0, __builtin_offsetof(struct call, text.bytes));
    bool is_narrow = call->is_narrow = is_in_narrow_call(task);
    call->number = state & STATE_STOPPED_OR_TRACED ? -2ull : KERNEL(*(u64 *)&registers[NUMBER]);
    call->arguments[0] = KERNEL(*(u64 *)&registers[is_narrow ? BX : DI]);
    call->arguments[1] = KERNEL(*(u64 *)&registers[is_narrow ? CX : SI]);
    call->arguments[2] = KERNEL(*(u64 *)&registers[DX]);
    call->arguments[3] = KERNEL(*(u64 *)&registers[is_narrow ? SI : R10]);
    describe_subject(call, task, vantage);

    message->header.kind = MESSAGE_CALL;
    u64 size = __builtin_offsetof(struct message, call.text.bytes) + (u64)ONCE(call->text.size);
    OPAQUE(size);
    return size > sizeof *message ? sizeof *message : size;
}

/* Whether the current task was interrupted in user space, or faulted there. A task that such a trap has
 * killed wakes its parent on its own account. */
INLINE bool is_in_trap(struct task_struct *task)
{
    enum { NUMBER = 15 };
    const u64 *registers = task_registers(task);
    return !(task->flags & TASK_EXITING) && KERNEL(*(u64 *)&registers[NUMBER]) == -1ull;
}

/* A loopback packet is delivered in a soft interrupt of its sender's own, which has no such frame. */
INLINE bool is_in_interrupt(void *context, struct message *message)
{
    enum { FRAMES = 48 };
    u64 *frames = (u64 *)message->stacks;
    if (own_kernel_stack(context, frames, FRAMES * 8, 0) <= 0)
        return true;
#pragma nounroll
    for (u32 index = 0; index < FRAMES; index++)
        if (frames[index] - settings.interrupts_start < settings.interrupts_size)
            return true;
    return false;
}

/* Runs in the waker. Only a wait that is going to be sent is worth the waker's stacks. */
INLINE void note_waking(void *context, struct clock *clock)
{
    struct task_struct *waker = current_task();
    u64 now = monotonic_ns(), since = ONCE(clock->off_since);
    clock->woken_at = now;
    clock->waker = clock->waker_flags = 0;
    if (waker->flags & TASK_KERNEL_THREAD || is_in_trap(waker))
        return;
    struct clock *own = task_storage(&clocks, waker, NULL, 0);
    if (own == clock)
        return;
    bool is_traced = own && own->account;
    if (is_traced)
        clock->waker = own->tid;

    u32 desk_user = DESK_WAKING, shift = period_shift();
    struct desk *desk = map_lookup(&desks, &desk_user);
    if (!desk || !since || now < since)
        return;
    if (!((now - since) >> shift) && first_point(since, shift) >= now) {
        if (now - since < BRIEF_NS || shift > FINEST_SHIFT || ring_fill() >= FILL_ENDS_ALLOWANCE ||
            !spend_allowance(desk, now))
            return;
        clock->is_paid_for = true;
    }

    struct message *message = &desk->message;
    if (settings.interrupts_size) {
        clock->waker = is_in_interrupt(context, message) ? 0 : visible_id(waker) ?: clock->waker;
        clock->waker_flags = WAIT_WAKER_IS_SURE;
    }
    u64 fill = ring_fill();
    if (!is_traced || !clock->waker || fill >= FILL_ENDS_STACKS)
        return;
    fill_header(&message->header, clock, now);
    message->header.kind = MESSAGE_WAKER;
    message->header.pid = own->pid;
    message->header.tid = own->tid;
    copy_stack(message->stacks, &message->user, waker, false);
    send(message, size_with_stacks(message, 0), fill);
}
