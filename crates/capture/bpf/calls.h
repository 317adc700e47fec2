/* What the programs that watch system calls share. */
#pragma once

#include "targets.h"

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u64);
} losses SECTION(".maps");

INLINE void count_loss(void)
{
    u32 only = 0;
    u64 *lost = map_lookup(&losses, &only);
    if (lost)
        __sync_fetch_and_add(lost, 1);
}
