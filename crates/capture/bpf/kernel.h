/* The part of the kernel that dwell's BPF programs use, so that they build with no system headers.
 *
 * Structures list only the fields in use. The loader finds their offsets in the running kernel's BTF.
 * Every helper here exists since Linux 5.18.
 */
#pragma once

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef _Bool bool;

#define true 1
#define false 0
#define NULL ((void *)0)

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define RELOCATED __attribute__((preserve_access_index))

/* An access that the compiler may neither move, repeat nor drop. */
#define ONCE(place) (*(volatile typeof(place) *)&(place))
/* Makes the compiler forget what it knows of a value, so that it keeps the check a verifier needs. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* A map's definition is carried by the types of its members. */
#define MAP_NUMBER(name, number) int(*name)[number]
#define MAP_TYPE(name, type) typeof(type) *name

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PER_CPU_ARRAY = 6, MAP_RING = 27, MAP_TASK_STORAGE = 29 };
enum { MAP_NO_PREALLOC = 1 };
enum { STORAGE_CREATE = 1 };
enum { RING_UNREAD_BYTES = 0 };
enum { RING_NO_WAKEUP = 1, RING_FORCE_WAKEUP = 2 };
enum { TASK_EXITING = 0x4, TASK_KERNEL_THREAD = 0x200000 };
enum { STATE_UNINTERRUPTIBLE = 0x2, STATE_STOPPED_OR_TRACED = 0xc };
enum { IN_32_BIT_CALL = 0x2 };

#define TASK_STORAGE(name, value_type)               \
    struct {                                         \
        MAP_NUMBER(type, MAP_TASK_STORAGE);          \
        MAP_NUMBER(map_flags, MAP_NO_PREALLOC);      \
        MAP_TYPE(key, int);                          \
        MAP_TYPE(value, value_type);                 \
    } name SECTION(".maps")

/* A task's number in one pid namespace. Its layout is the same in every kernel. */
struct upid {
    int nr;
    void *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
} RELOCATED;

struct mm_struct {
    unsigned long start_stack;
} RELOCATED;

struct thread_info {
    u32 status;
    u32 cpu;
} RELOCATED;

struct thread_struct {
    unsigned long fsbase;
} RELOCATED;

struct sched_entity {
    u64 sum_exec_runtime;
} RELOCATED;

typedef struct {
    unsigned long sig[1];
} RELOCATED sigset_t;

struct sigpending {
    sigset_t signal;
} RELOCATED;

struct signal_struct {
    struct sigpending shared_pending;
} RELOCATED;

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    u8 on_cpu;
    struct sched_entity se;
    struct mm_struct *mm;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    sigset_t blocked;
    struct sigpending pending;
    u64 self_exec_id;
    struct thread_struct thread;
} RELOCATED;

/* What a task iterator is called with: each task in turn, then once with none. */
struct iteration {
    void *seq;
};

struct task_iteration {
    struct iteration *meta;
    struct task_struct *task;
};

/* x86-64 user registers, as the kernel saves them on entry. */
struct user_registers {
    u64 general[16];
    u64 ip, cs, flags, sp, ss;
};

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static u64 (*const monotonic_ns)(void) = (void *)5;
static u32 (*const random_u32)(void) = (void *)7;
static long (*const own_kernel_stack)(void *context, void *to, u32 size, u64 flags) = (void *)67;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const read_user_string)(void *to, u32 size, u64 from) = (void *)114;
static long (*const seq_write)(void *seq, const void *data, u32 size) = (void *)127;
static long (*const ring_write)(void *ring, void *data, u64 size, u64 flags) = (void *)130;
static u64 (*const ring_query)(void *ring, u64 what) = (void *)134;
static long (*const task_kernel_stack)(struct task_struct *task, void *to, u32 size, u64 flags) = (void *)141;
static void *(*const task_storage)(void *map, struct task_struct *task, void *initial, u64 flags) = (void *)156;
static struct task_struct *(*const current_task)(void) = (void *)158;
static void *(*const task_registers)(struct task_struct *task) = (void *)175;
static long (*const read_task)(void *to, u32 size, u64 from, struct task_struct *task, u64 flags) = (void *)191;

/* What is at a place in the kernel, or zero. */
#define KERNEL(place)                                  \
    ({                                                 \
        typeof(place) value_ = 0;                      \
        read_kernel(&value_, sizeof value_, &(place)); \
        value_;                                        \
    })

/* The field is an int in some kernels and a byte in others. Its first byte serves for both. */
INLINE bool is_on_cpu(struct task_struct *task)
{
    u8 on_cpu = 0;
    read_kernel(&on_cpu, sizeof on_cpu, &task->on_cpu);
    return on_cpu;
}

/* The thread's own flag for this has moved between kernels. */
INLINE bool has_signal(struct task_struct *task)
{
    return (task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) & ~task->blocked.sig[0];
}

INLINE bool is_in_narrow_call(struct task_struct *task)
{
    return task->thread_info.status & IN_32_BIT_CALL;
}

/* The kernel lends its tracing helpers only to programs under a licence compatible with its own. */
char licence[] SECTION("license") = "Dual MIT/GPL";
