/* What the off-CPU programs and their loader agree on. `src/off_cpu/wire.rs` is the other half. */
#pragma once

#include "targets.h"
#include "user_stack.h"

enum { MAX_KERNEL_FRAMES = 127, MAX_CPUS = 8192 };

/* Fixed before loading, so the verifier drops the code that a recording has no use for. */
struct settings {
    u64 threshold_ns;
    u64 period_ns; /* Never above the threshold. */
    u64 ring_bytes;
    u32 scope;
    u32 follows_children;
    u32 copies_at_switch_out;
    u32 filters_cpus;
    u64 cpus[MAX_CPUS / 64];
};

/* Each thread has a clock that runs only while it is off the CPU. A message names a span of that clock,
 * so one that is repeated adds nothing, and one that is lost leaves a gap of known size. */
struct header {
    u64 account;   /* One thread, from its start or exec to its next exec or exit. */
    u64 time;      /* When the message was made. */
    u64 before_ns; /* The clock when the wait began. */
    u64 wait_ns;   /* 0 in a message that only gives the clock. */
    u64 weight_ns; /* How much unsent time the wait stands for. 0 if it stands for itself. */
    u64 lost_ns;   /* How much of `before_ns` was in waits that the ring had no room for. */
    u32 pid, tid;  /* As the recorder's pid namespace sees them. */
    u32 cpu;       /* The CPU that the thread left. */
    u32 kernel_frames;
};

/* Sent as a header alone, or up to the end of the frames and pieces in use. */
struct message {
    struct header header;
    struct user_state user;
    u8 stacks[MAX_KERNEL_FRAMES * 8 + STACK_BYTES]; /* The kernel's frames, then the user stack. */
};

struct losses {
    u64 stacks;   /* Waits sent without their stacks. */
    u64 waits;    /* Waits not sent, whose time stays on their thread's clock. */
    u64 stray_ns; /* Time of threads that ended when even a header had no room. */
    u64 threads;  /* Threads that the kernel had no memory to give a clock. */
};
