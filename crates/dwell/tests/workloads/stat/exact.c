// Calls getppid 1,234 times, and writes to `watched` 567 times.
#include <unistd.h>

volatile long watched;

int main(void) {
  for (int i = 0; i < 1234; i++) getppid();
  for (int i = 0; i < 567; i++) watched = i;
}
