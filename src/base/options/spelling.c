#include "base/options/spelling.h"

#include <string.h>
#include <strings.h>

#include "base/util.h"

int stk_edit_distance(const char *word, size_t size, const char *name) {
  enum { LONGEST = 127 };
  int rows = (int)stk_min((int64_t)size, LONGEST), cols = (int)strnlen(name, LONGEST);
  unsigned char cost[LONGEST + 1][LONGEST + 1] = {{0}};
  for (int i = 0; i <= rows; i++) {
    for (int j = 0; j <= cols; j++) {
      int64_t best = i + j;
      if (i && j) {
        best = stk_min(cost[i - 1][j], cost[i][j - 1]) + 1;
        best =
            stk_min(best, cost[i - 1][j - 1] + (strncasecmp(word + i - 1, name + j - 1, 1) != 0));
      }
      if (i > 1 && j > 1 && word[i - 1] == name[j - 2] && word[i - 2] == name[j - 1])
        best = stk_min(best, cost[i - 2][j - 2] + 1);
      cost[i][j] = (unsigned char)best;
    }
  }
  return cost[rows][cols];
}
