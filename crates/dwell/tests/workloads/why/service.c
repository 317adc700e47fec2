// A server on loopback that is slow to answer, and its client. The server prints the port that it has.
//
//   service serve sleep|compute MICROSECONDS
//   service ask PORT REQUESTS
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "busy.h"

APART static void slow_lookup(const char *how, long microseconds) {
  strcmp(how, "sleep") ? crunch(microseconds) : (void)usleep(microseconds);
  __asm__ volatile("");
}

APART static void ask(int server) {
  char byte = 0;
  if (write(server, &byte, 1) != 1 || read(server, &byte, 1) != 1) abort();
}

int main(int count, char **arguments) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int own = socket(AF_INET, SOCK_STREAM, 0);
  if (count == 4 && !strcmp(arguments[1], "ask")) {
    address.sin_port = htons(atoi(arguments[2]));
    if (connect(own, (void *)&address, size)) abort();
    for (int left = atoi(arguments[3]); left > 0; left--) ask(own);
    return 0;
  }
  if (bind(own, (void *)&address, size) || listen(own, 1) || getsockname(own, (void *)&address, &size)) abort();
  printf("%d\n", ntohs(address.sin_port));
  fflush(stdout);
  char byte;
  for (int client = accept(own, NULL, NULL); read(client, &byte, 1) == 1;) {
    slow_lookup(arguments[2], atol(arguments[3]));
    if (write(client, &byte, 1) != 1) abort();
  }
}
