#include "io/memory/allowance.h"

static _Thread_local struct {
  bool applies;
  int64_t left; /* negative once it is overdrawn */
} allowance;

void stk_allowance_begin(int64_t bytes) {
  allowance.applies = true;
  allowance.left = bytes;
}

bool stk_allowance_end(void) {
  bool overdrawn = allowance.applies && allowance.left < 0;
  allowance.applies = false;
  return overdrawn;
}

bool stk_allowance_spend(int64_t bytes) {
  if (!allowance.applies) return true;
  if (allowance.left >= 0) allowance.left -= bytes;
  return allowance.left >= 0;
}
