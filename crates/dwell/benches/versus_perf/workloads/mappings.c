// mappings PROCESSES EACH: children that each map EACH pages of this file as code, and touch each once.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int file = open(argv[0], O_RDONLY);
    if (argc != 3 || file < 0) return 1;
    for (long left = atol(argv[1]); left > 0; left--) {
        if (fork() == 0) {
            for (long page = atol(argv[2]); page > 0; page--)
                (void)*(volatile char *)mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
            _exit(0);
        }
        wait(NULL);
    }
}
