/* One slow call among many cheap ones, on a file and from functions that a test knows. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

OWN_FRAME static void poke(int file)
{
    for (int left = 200; left > 0; left--)
        flock(file, LOCK_UN);
}

/* Prints how long it took. */
OWN_FRAME static void take_turn(int file)
{
    long long before = now();
    flock(file, LOCK_EX);
    printf("%lld\n", now() - before);
}

/* Whether a process is in `flock`. */
static int is_waiting(pid_t pid)
{
    char path[64];
    int call = 0;
    snprintf(path, sizeof path, "/proc/%d/syscall", pid);
    FILE *file = fopen(path, "r");
    fscanf(file, "%d", &call);
    fclose(file);
    return call == 73;
}

/* The first run holds the lock, and becomes the parent of its arguments, which run this again. */
int main(int count, char **arguments)
{
    int busy = open("busy.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (count == 1) {
        poke(open("free.lock", O_RDWR | O_CREAT, 0600));
        poke(busy);
        FILE *note = fopen("pid.new", "w");
        fprintf(note, "%d", getpid());
        fclose(note);
        rename("pid.new", "pid");
        take_turn(busy);
        return 0;
    }
    flock(busy, LOCK_EX);
    unlink("pid");
    if (!fork())
        execvp(arguments[1], arguments + 1);
    int status, pid = 0;
    for (FILE *note; !pid || !is_waiting(pid); usleep(1000)) {
        if (waitpid(-1, &status, WNOHANG) > 0)
            return 1;
        if (!pid && (note = fopen("pid", "r")))
            fscanf(note, "%d", &pid);
    }
    usleep(400000);
    close(busy);
    wait(&status);
    return status != 0;
}
