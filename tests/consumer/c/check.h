/* Ends the program with weald's message if a call fails. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <weald/weald.h>

static inline void check(weald_status status) {
  if (status == WEALD_OK) return;
  fprintf(stderr, "status %d: %s\n", (int)status, weald_last_error());
  exit(EXIT_FAILURE);
}

#endif
