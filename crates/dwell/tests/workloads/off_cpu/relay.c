/* Waits in a function named by the macro STAGE, then hands over to the next program:
 *
 *   relay exec PROGRAM     by exec
 *   relay thread PROGRAM   by exec from a second thread, which takes over the process's id
 *   relay reuse A B        runs A and then B as children with the same process id
 *
 * Two builds that are not position-independent have different names at the same addresses. */
#include "truth.h"

#include <linux/sched.h>

#define NAMED_SITE(name) \
    SITE(name, nap(100000)) static void wait_here(void) { VISIT(name); TELL(name); }
#define EXPANDED(name) NAMED_SITE(name)
EXPANDED(STAGE)

static void *wait_and_exec(void *program)
{
    wait_here();
    execl(program, program, NULL);
    exit(1);
}

static int run_as(int pid, const char *program)
{
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = pid ? (long)&pid : 0, .set_tid_size = pid != 0};
    int child = syscall(SYS_clone3, &how, sizeof how), status;
    if (child == 0)
        execl(program, program, NULL);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    return child;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    if (count == 1) {
        wait_here();
    } else if (strcmp(arguments[1], "exec") == 0) {
        wait_and_exec(arguments[2]);
    } else if (strcmp(arguments[1], "thread") == 0) {
        pthread_create(&thread, NULL, wait_and_exec, arguments[2]);
        pause();
    } else {
        run_as(run_as(0, arguments[2]), arguments[3]);
    }
    return 0;
}
