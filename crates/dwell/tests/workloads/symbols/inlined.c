/* Spends a tenth of a second of CPU time in a function inlined twice over. -DWORK renames its host. */
#include <time.h>

#ifndef WORK
#define WORK original_work
#endif

static volatile long sink;

static inline __attribute__((always_inline)) void innermost(void) {
    for (int i = 0; i < 1000000; i++) sink += i; /* line of innermost */
}

static inline __attribute__((always_inline)) void middle(void) {
    innermost(); /* line of middle */
    sink++;
}

__attribute__((noipa)) static void WORK(void) {
    middle(); /* line of original_work */
    sink++;
}

int main(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) WORK();
    return 0;
}
