/* Each caller's last instruction is a call that never returns, so its return address is not its own. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa, noreturn)) void work_and_leave(void)
{
    while (clock() < CLOCKS_PER_SEC / 10)
        for (volatile int i = 0; i < 100000; i++) {}
    usleep(20000);
    exit(0);
}

__attribute__((noipa)) void ends_in_a_call(void)
{
    work_and_leave();
}

int main(void)
{
    ends_in_a_call();
}
