// ping_pong TRIPS: two processes pass a byte back and forth. Prints the nanoseconds a switch took.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    int ping[2], pong[2];
    char byte = 0;
    if (argc != 2 || pipe(ping) || pipe(pong)) return 1;
    long trips = atol(argv[1]);
    if (fork() == 0) {
        for (long trip = 0; trip < trips; trip++)
            if (read(ping[0], &byte, 1) != 1 || write(pong[1], &byte, 1) != 1) return 1;
        return 0;
    }
    double start = now();
    for (long trip = 0; trip < trips; trip++)
        if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1) return 1;
    printf("%f\n", (now() - start) / (2 * trips));
    return wait(NULL) < 0;
}
