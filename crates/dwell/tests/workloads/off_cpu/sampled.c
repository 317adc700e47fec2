/* Uses up a CPU's allowance of short waits, then waits in a loop about as long as the capture period. */
#include "truth.h"

SITE(one_part, nap(150); nap(150))
SITE(two_parts, nap(150); nap(150); nap(150); nap(150))

static void work(void)
{
    for (int round = 0; round < 3000; round++) {
        VISIT(one_part);
        VISIT(two_parts);
    }
    TELL(one_part);
    TELL(two_parts);
}

int main(void)
{
    pin(sched_getcpu());
    for (int i = 0; i < 20000; i++)
        nap(1);
    join_child(start_child(work));
    return 0;
}
