#include "runtime/lapack.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char preferred[PATH_MAX];
static void *library;

stk_status stk_lapack_prefer(const char *path) {
  size_t size = strlen(path) + 1;
  if (size > sizeof preferred) return stk_fail(STK_INVALID_ARGUMENT, "LAPACK's path is too long");
  pthread_mutex_lock(&lock);
  memcpy(preferred, path, size);
  pthread_mutex_unlock(&lock);
  return STK_OK;
}

static void *load_library(void) {
  const char *const names[] = {preferred, "liblapack.so.3", "libopenblas.so.0"};
  pthread_mutex_lock(&lock);
  for (size_t i = 0; !library && i < STK_COUNT_OF(names); i++)
    if (*names[i]) library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
  void *loaded = library;
  pthread_mutex_unlock(&lock);
  return loaded;
}

/* The OpenBLAS in SciPy's wheels has a prefix on its names. */
static void *find_routine(void *loaded, const char *routine) {
  static const char prefix[] = "scipy_";
  char name[32];
  snprintf(name, sizeof name, "%s%s_", prefix, routine);
  void *found = dlsym(loaded, name);
  return found ? found : dlsym(loaded, name + strlen(prefix));
}

/* The arguments, and after them the lengths of the text ones, which Fortran passes by value. Every
 * ABI that we run on lets a caller pass more words than the callee takes. */
typedef uintptr_t word;
typedef void fortran_routine(word, word, word, word, word, word, word, word, word, word, word, word,
                             word, word, word, word, word, word, word, word);

stk_status stk_lapack_call(const char *routine, const void *const *args, int count) {
  void *loaded = load_library();
  if (!loaded)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "linear algebra needs LAPACK (liblapack.so.3): install the package "
                    "libopenblas0 or liblapack3");
  fortran_routine *function = (fortran_routine *)find_routine(loaded, routine);
  if (!function) return stk_fail(STK_FAILED_PRECONDITION, "the LAPACK library lacks %s", routine);
  word w[STK_LAPACK_MOST_ARGS + 4];
  for (int i = 0; i < (int)STK_COUNT_OF(w); i++) w[i] = i < count ? (word)args[i] : 1;
  function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
           w[14], w[15], w[16], w[17], w[18], w[19]);
  return STK_OK;
}
