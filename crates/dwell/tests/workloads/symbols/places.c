/* Spends its time where unwinders go wrong. Usage: places plt|vdso|signal|big
 * Each loop runs for a length of CPU time, so a busy machine yields as many samples as a quiet one. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define FOR_A_WHILE for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) for (int i = 0; i < 200000; i++)

static volatile long sink;

static void finish(int signal) { _exit(0); }

/* Some processors hardly ever take an interrupt at a lone jump, so the stub is made to jump to itself
 * until a timer ends the program. Its slot must be writable: link with -z norelro. */
KEEP static void calls_stub(void) {
#ifdef __x86_64__
    char *stub;
    __asm__("lea labs@PLT(%%rip), %0" : "=r"(stub));
    char *jump = memmem(stub, 16, "\xff\x25", 2);
    *(char *volatile *)(jump + 6 + *(int *)(jump + 2)) = stub;
    signal(SIGPROF, finish);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 100000}, 0);
    sink += labs(sink);
#endif
}

KEEP static void calls_vdso(void) {
    struct timespec now;
    FOR_A_WHILE clock_gettime(CLOCK_MONOTONIC, &now);
}

KEEP static void spin(void) {
    FOR_A_WHILE sink++;
}

KEEP static void handler(int signal) {
    spin();
    _exit(0);
}

/* The signal comes at the first instruction, so one byte before it is another function. */
void traps_at_once(void);
__asm__(".text\n"
        "neighbour: ret\n"
        ".type neighbour, @function; .size neighbour, 1\n"
        "traps_at_once: .cfi_startproc; ud2; .cfi_endproc\n"
        ".type traps_at_once, @function; .size traps_at_once, 2\n");

KEEP static void big_frame(void) {
    volatile char room[120 << 10];
    room[0] = 1;
    spin();
    room[1] = room[0];
}

KEEP static void outer(char mode) {
    if (mode == 'p') calls_stub();
    if (mode == 'v') calls_vdso();
    if (mode == 's') traps_at_once();
    if (mode == 'b') big_frame();
    sink++;
}

int main(int argc, char **argv) {
    signal(SIGILL, handler);
    outer(argv[1][0]);
    return 0;
}
