// chains MILLISECONDS PATHS: two threads each spin for that much CPU time at the ends of PATHS different
// call chains, which run 25 deep through 2,000 functions.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define DEPTH 25
#define FUNCTIONS 2000
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define HUNDRED(X, n) \
    TEN(X, n##0) TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4) \
    TEN(X, n##5) TEN(X, n##6) TEN(X, n##7) TEN(X, n##8) TEN(X, n##9)
#define THOUSAND(X, n) \
    HUNDRED(X, n##0) HUNDRED(X, n##1) HUNDRED(X, n##2) HUNDRED(X, n##3) HUNDRED(X, n##4) \
    HUNDRED(X, n##5) HUNDRED(X, n##6) HUNDRED(X, n##7) HUNDRED(X, n##8) HUNDRED(X, n##9)
#define ALL(X) THOUSAND(X, 1) THOUSAND(X, 2)

typedef uint64_t step(uint64_t path, int depth);
static step *const steps[FUNCTIONS];

#define DEFINE(n) \
    static uint64_t step_##n(uint64_t path, int depth) { \
        path = path * 6364136223846793005 + n; \
        if (depth > 1) return n + steps[(path >> 33) % FUNCTIONS](path, depth - 1); \
        for (int turn = 0; turn < 8000; turn++) __asm__ volatile("" : "+r"(path)); \
        return path; \
    }
ALL(DEFINE)
#define LIST(n) step_##n,
static step *const steps[FUNCTIONS] = {ALL(LIST)};

static long milliseconds, paths;

static void *spin(void *seed) {
    struct timespec used = {0};
    for (uint64_t turn = (uintptr_t)seed; used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds; turn++) {
        steps[turn % paths % FUNCTIONS](turn % paths, DEPTH - 2);
        if (turn % 256 == 0) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t other;
    if (argc != 3) return 1;
    milliseconds = atol(argv[1]);
    paths = atol(argv[2]);
    pthread_create(&other, NULL, spin, (void *)(paths / 2));
    spin(NULL);
    return pthread_join(other, NULL);
}
