// A call whose return address is the first instruction of an inlined function.

#include <unistd.h>

static volatile char pages[16][4096];

// It both faults and waits, so that either kind of sample finds it.
__attribute__((noinline)) void callee(void) {
    for (int page = 0; page < 16; page++) {
        pages[page][0] = 1;
        usleep(3000);
    }
}

__attribute__((always_inline)) static inline void afterwards(void) { pages[0][0] = 2; }

int main(void) {
    callee();
    afterwards();
}
