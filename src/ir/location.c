#include "ir/location.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

enum { LONGEST_PATH = 1024, LONGEST_LAYER = 80 };

bool stk_is_users_location(const char *location) {
  return location && !strstr(location, "-packages/");
}

/* What JAX and TensorFlow put in a path for their own calls, loops and gradients. */
static bool is_plumbing(const char *part) {
  static const char *const words[] = {"while", "body",       "cond",      "branch",   "scan",
                                      "remat", "checkpoint", "gradients", "shard_map"};
  static const char *const pieces[] = {"jit(", "_call", "PartitionedCall", "gradient_tape",
                                       "rematted"};
  for (size_t i = 0; i < STK_COUNT_OF(pieces); i++)
    if (strstr(part, pieces[i])) return true;
  for (size_t i = 0; i < STK_COUNT_OF(words); i++) {
    size_t size = strlen(words[i]);
    if (strncmp(part, words[i], size) == 0 &&
        (!part[size] || (part[size] == '_' && isdigit((unsigned char)part[size + 1]))))
      return true;
  }
  return false;
}

/* Takes transformations off, as in transpose(jvp(dense)). */
static char *bare_name(char *part) {
  char *open = strrchr(part, '(');
  if (open) part = open + 1;
  part[strcspn(part, ")")] = 0;
  return part;
}

const char *stk_location_with_layer(stk_arena *arena, const char *location, stk_bytes path) {
  if (!path.size || path.size >= LONGEST_PATH) return location;
  char text[LONGEST_PATH] = "";
  memcpy(text, path.data, path.size);
  char *op = strrchr(text, '/');
  if (!op) return location;
  *op = 0;
  const char *outer = "", *inner = "";
  for (char *rest = text, *part = NULL; (part = strsep(&rest, "/"));) {
    if (is_plumbing(part) || !*(part = bare_name(part))) continue;
    outer = inner;
    inner = part;
  }
  if (!*inner) return location;
  bool has_line = stk_is_users_location(location);
  return stk_arena_format(arena, "%.4096s%s%.*s%s%.*s", has_line ? location : "",
                          has_line ? " in " : "", LONGEST_LAYER, outer, *outer ? "." : "",
                          LONGEST_LAYER, inner);
}
