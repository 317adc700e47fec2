// A stage of a pipeline. It passes on blocks of 4 KB, and sleeps or computes for so many microseconds on each.
//
//   stage sleep|compute MICROSECONDS
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "busy.h"

APART static void doze(long microseconds) {
  if (usleep(microseconds)) abort();
}

int main(int count, char **arguments) {
  char block[4096];
  for (ssize_t size; count == 3 && (size = read(0, block, sizeof block)) > 0;) {
    (strcmp(arguments[1], "sleep") ? crunch : doze)(atol(arguments[2]));
    if (write(1, block, size) != size) return 1;
  }
}
