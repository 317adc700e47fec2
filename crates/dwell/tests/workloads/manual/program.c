// Stands in for every program that the manual's examples name. It allocates, computes and sleeps, for about
// as many rounds of 10 ms as ROUNDS says.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) void parse_line(void) {
  void *volatile line = malloc(2000);
  for (volatile int i = 0; i < 20; i++) {}
  free(line);
}

int main(void) {
  for (int left = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : 15; left > 0; left--) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 125; clock() < end;)
      for (int i = 0; i < 1000; i++) parse_line();
    usleep(2000);
  }
}
