/* Makes system calls that tests know in advance. The first argument chooses which. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* A copy of `text` in a page that nothing has touched. */
static char *cold(const char *text)
{
    int file = memfd_create("cold", 0);
    pwrite(file, text, strlen(text) + 1, 0);
    char *copy = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return copy;
}

static void files(void)
{
    int file = syscall(SYS_openat, AT_FDCWD, "first.txt", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    dup2(file, 40);
    write(40, "hello", 5);
    close(40);
    syscall(SYS_rename, "first.txt", "second.txt");
    syscall(SYS_rmdir, "missing");
    syscall(SYS_rmdir, cold("cold"));
    syscall(SYS_rmdir, "two\nlines\033[2J");
    syscall(1000);
}

/* Prints the clock before and after. */
__attribute__((noinline)) static void nap(void)
{
    long long before = now();
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    printf("%lld %lld\n", before, now());
}

static void *repeat(void *path)
{
    for (;;) {
        syscall(SYS_rmdir, path);
        fchmod(40, 0600);
        usleep(1000);
    }
}

static void *become_true(void *unused)
{
    syscall(SYS_execve, cold("/bin/true"), (char *[]){"true", NULL}, NULL);
    return unused;
}

int main(int count, char **arguments)
{
    const char *mode = arguments[1];
    pthread_t thread;
    if (!strcmp(mode, "files")) {
        files();
    } else if (!strcmp(mode, "nap")) {
        nap();
    } else if (!strcmp(mode, "repeat")) {
        dup2(open("held.txt", O_WRONLY | O_CREAT, 0600), 40);
        pthread_create(&thread, NULL, repeat, "side");
        write(1, "ready\n", 6);
        repeat("main");
    } else if (!strcmp(mode, "exec")) {
        pthread_create(&thread, NULL, become_true, NULL);
        pause();
    } else if (!strcmp(mode, "idle")) {
        syscall(SYS_rmdir, "last");
        pause();
    } else if (!strcmp(mode, "flood")) {
        /* With a third argument the parent is stopped meanwhile. */
        pid_t parent = getppid();
        kill(parent, count > 3 ? SIGSTOP : 0);
        for (int left = atoi(arguments[2]); left > 0; left--)
            syscall(SYS_getpgid, 0);
        kill(parent, SIGCONT);
    }
    return 0;
}
