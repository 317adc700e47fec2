/* What the off-CPU programs and their loader agree on. `src/off_cpu/wire.rs` is the other half. */
#pragma once

#include "file_name.h"
#include "targets.h"
#include "user_stack.h"

enum { MAX_KERNEL_FRAMES = 127, MAX_CPUS = 8192, MAX_CALLS = 512, MAX_CGROUPS = 8 };

/* Which argument of a call says what it waits for. */
enum subject { SUBJECT_NONE, SUBJECT_DESCRIPTOR, SUBJECT_FIRST_PATH, SUBJECT_SECOND_PATH, SUBJECT_POLLED, SUBJECT_FUTEX };

/* Fixed before loading, so the verifier drops the code that a recording has no use for. */
struct settings {
    u64 threshold_ns;
    u64 period_ns; /* Never above the threshold. */
    u64 ring_bytes;
    u64 interrupts_start, interrupts_size; /* The code by which interrupts enter the kernel. */
    u32 scope;
    u32 follows_children;
    u32 copies_at_switch_out;
    u32 filters_cpus;
    u64 explains; /* Whether waits come with their calls and wakers. */
    u64 user;     /* The only one whose waits count, or -1. */
    u64 cgroups[MAX_CGROUPS]; /* The only ones in which they do, unless the first is 0. */
    u64 cpus[MAX_CPUS / 64];
    u8 subjects[2][MAX_CALLS]; /* For 64-bit and for 32-bit calls. */
};

/* A call and a waker come before their wait, and have its account and `before_ns`. */
enum message_kind { MESSAGE_WAIT, MESSAGE_TOTALS, MESSAGE_CALL, MESSAGE_WAKER };

/* `WaitFlags` of the file format. */
enum { WAIT_UNINTERRUPTIBLE = 1, WAIT_OPEN = 2, WAIT_INTERRUPTED = 4, WAIT_WAKER_IS_SURE = 8 };

/* Each thread has a clock that runs only while it is off the CPU. A message names a span of that clock,
 * so one that is repeated adds nothing, and one that is lost leaves a gap of known size. */
struct header {
    u64 account;   /* One thread, from its start or exec to its next exec or exit. */
    u64 time;      /* When the message was made. */
    u64 before_ns; /* The clock when the wait began. */
    u64 wait_ns;   /* 0 in a message that only gives the clock. */
    u64 weight_ns; /* How much unsent time the wait stands for. 0 if it stands for itself. */
    u64 lost_ns;   /* How much of `before_ns` was in waits that the ring had no room for. */
    u64 since;     /* When the wait began, or in totals the account. */
    u64 queued_ns; /* How much of the wait, or of the total, was spent ready to run. */
    u64 point;     /* The random moment for which a wait with a weight was sent. */
    u32 pid, tid;  /* As the recorder's pid namespace sees them. */
    u32 cpu;       /* The CPU that the thread left. */
    u32 kernel_frames;
    u32 kind;
    u32 flags; /* In totals, whether they are the last. */
    u32 waker;
    u32 inner_tid; /* As its own pid namespace sees it. */
};

enum role { ROLE_CONNECTED, ROLE_ACCEPTED, ROLE_LISTENING };

struct call {
    u64 number; /* -1 in a trap, and -2 if the thread was stopped. */
    u64 arguments[4];
    u32 words[3]; /* What is at a futex's address. */
    u32 is_narrow, has_file, file_mode;
    u32 family, role, port, unused;
    u8 address[16];
    struct text text;
};

/* Sent as a header alone, or up to the end of the frames and pieces in use. */
struct message {
    struct header header;
    union {
        struct {
            struct user_state user;
            u8 stacks[MAX_KERNEL_FRAMES * 8 + STACK_BYTES]; /* The kernel's frames, then the user stack. */
        };
        struct call call;
    };
};

struct losses {
    u64 stacks;   /* Waits sent without their stacks. */
    u64 waits;    /* Waits not sent, whose time stays on their thread's clock. */
    u64 stray_ns; /* Time of threads that ended when even a header had no room. */
    u64 threads;  /* Threads that the kernel had no memory to give a clock. */
};
