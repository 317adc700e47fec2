/* A task's user and control groups. */
#pragma once

#include "kernel.h"

enum { MAX_CGROUP_DEPTH = 16 };

struct kernfs_node {
    u64 id;
} RELOCATED;

struct cgroup {
    struct kernfs_node *kn;
} RELOCATED;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} RELOCATED;

struct css_set {
    struct cgroup_subsys_state *subsys[1];
} RELOCATED;

enum cgroup_subsys_id { perf_event_cgrp_id };

typedef struct {
    u32 val;
} RELOCATED kuid_t;

struct cred {
    kuid_t uid;
} RELOCATED;

struct task_struct___owned {
    struct cred *real_cred;
    struct css_set *cgroups;
} RELOCATED;

INLINE u32 user_of(struct task_struct *task)
{
    struct cred *credentials = KERNEL(((struct task_struct___owned *)task)->real_cred);
    return KERNEL(credentials->uid.val);
}

/* Whether the task is in or below one of the groups, in the hierarchy that perf events follow. */
INLINE bool is_in_cgroups(struct task_struct *task, const volatile u64 *ids, const u32 count)
{
    u64 controller = __builtin_preserve_enum_value(*(enum cgroup_subsys_id *)perf_event_cgrp_id, 1);
    struct css_set *set = KERNEL(((struct task_struct___owned *)task)->cgroups);
    struct cgroup_subsys_state **states = set->subsys, *state = KERNEL(states[controller]);
#pragma nounroll
    for (u32 depth = 0; state && depth < MAX_CGROUP_DEPTH; depth++, state = KERNEL(state->parent)) {
        struct cgroup *group = KERNEL(state->cgroup);
        struct kernfs_node *node = KERNEL(group->kn);
        u64 id = KERNEL(node->id);
#pragma unroll
        for (u32 index = 0; index < count; index++)
            if (ids[index] == id)
                return true;
    }
    return false;
}
