// ping_pong TRIPS KB: two processes pass a byte back and forth, with that much stack in use. Prints the
// nanoseconds of CPU time that a switch took. Unlike elapsed time, that leaves out what else the machine runs.
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double cpu_time(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e9 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e3;
}

int main(int argc, char **argv) {
    int ping[2], pong[2], status;
    char byte = 0;
    if (argc != 3 || pipe(ping) || pipe(pong)) return 1;
    long trips = atol(argv[1]), stack_bytes = atol(argv[2]) * 1024;
    explicit_bzero(alloca(stack_bytes), stack_bytes);
    double start = cpu_time(RUSAGE_SELF) + cpu_time(RUSAGE_CHILDREN);
    if (fork() == 0) {
        for (long trip = 0; trip < trips; trip++)
            if (read(ping[0], &byte, 1) != 1 || write(pong[1], &byte, 1) != 1) return 1;
        return 0;
    }
    for (long trip = 0; trip < trips; trip++)
        if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1) return 1;
    if (wait(&status) < 0 || status != 0) return 1;
    printf("%f\n", (cpu_time(RUSAGE_SELF) + cpu_time(RUSAGE_CHILDREN) - start) / (2 * trips));
    return 0;
}
