/* Three callers of one sleep function, in a child process and in a thread. With an argument, it first
 * waits for a file of that name. */
#include "truth.h"

SITE(brief_wait, nap(100))
SITE(middling_wait, nap(400))
SITE(long_wait, nap(2000))

static void work(void)
{
    for (int round = 0; round < 300; round++) {
        VISIT(brief_wait);
        VISIT(middling_wait);
        VISIT(long_wait);
    }
    TELL(brief_wait);
    TELL(middling_wait);
    TELL(long_wait);
}

/* Each is joined the moment it ends, which keeps its bounds tight. */
static void run_thread(void)
{
    join_thread(start_thread(work));
}

int main(int count, char **arguments)
{
    while (count > 1 && access(arguments[1], F_OK) != 0)
        nap(10000);
    int helper = fork();
    if (helper == 0)
        run_thread();
    else
        join_child(start_child(work));
    while (wait(NULL) > 0) {
    }
    return 0;
}
