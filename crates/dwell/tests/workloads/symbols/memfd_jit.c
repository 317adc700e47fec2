/* Runs generated code from three pages of a memfd, maps other things over the middle one, and runs on.
 * The thread's name tells which code it is in. Writes a perf map, and prints its pid. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, RUNNABLE = PROT_READ | PROT_EXEC };

/* Counts its argument down. It can run at any address. */
extern const char countdown[], countdown_end[];
__asm__(".text\n"
        ".balign 16; countdown: dec %rdi; jnz countdown; ret\n"
        ".type countdown, @function; .size countdown, . - countdown\n"
        ".hidden countdown_end; countdown_end:\n");

static FILE *map;

static int memfd_of_copies(void) {
    int file = memfd_create("jit", 0);
    for (int page = 0; page < 3; page++) pwrite(file, countdown, countdown_end - countdown, page * PAGE);
    return file;
}

static void announce(const char *code, const char *name) {
    fprintf(map, "%lx %tx %s\r\n", (long)code, countdown_end - countdown, name);
}

static void run(const char *code, const char *phase) {
    prctl(PR_SET_NAME, phase);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) ((void (*)(long))code)(1000000);
}

int main(void) {
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    if (!(map = fopen(path, "w"))) return 1;

    char *low = mmap(0, 3 * PAGE, RUNNABLE, MAP_SHARED, memfd_of_copies(), 0);
    char *middle = low + PAGE, *high = middle + PAGE;
    announce(low, "superseded");
    announce(low, "jit_low");
    announce(middle, "jit_middle");
    announce(high, "jit_high");
    run(middle, "before");

    /* The page of this very program that has the original, in place of the middle copy. */
    Dl_info self;
    dladdr(main, &self);
    long offset = countdown - (char *)self.dli_fbase;
    mmap(middle, PAGE, RUNNABLE, MAP_PRIVATE | MAP_FIXED, open("/proc/self/exe", O_RDONLY), offset & -PAGE);
    run(middle + offset % PAGE, "covered");
    run(low, "below");
    run(high, "above");

    fprintf(map, "%lx 10 jit_to", (long)high);
    printf("%d", getpid());
    return fclose(map);
}
