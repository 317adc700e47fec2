/* Succeeds if the kernel still holds any of the BPF programs whose ids are the arguments. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **ids)
{
    for (int i = 1; i < count; i++) {
        union bpf_attr program = {.prog_id = atoi(ids[i])};
        if (syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &program, sizeof program.prog_id) >= 0 || errno != ENOENT)
            return 0;
    }
    return 1;
}
