#include "runtime/reference/linalg/lapack.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char preferred[PATH_MAX];

/* How libraries spell a routine's name. The first two are those in NumPy's wheels. */
typedef struct {
  const char *prefix, *suffix;
  stk_dtype integers;
} spelling;
static const spelling spellings[] = {
    {"scipy_", "_64_", STK_I64}, {"", "_64_", STK_I64}, {"", "_", STK_I32}};

static void *library;
static const spelling *library_spelling;

stk_status stk_lapack_prefer(const char *path) {
  size_t size = strlen(path) + 1;
  if (size > sizeof preferred) return stk_fail(STK_INVALID_ARGUMENT, "LAPACK's path is too long");
  pthread_mutex_lock(&lock);
  memcpy(preferred, path, size);
  pthread_mutex_unlock(&lock);
  return STK_OK;
}

static void *find_routine(void *handle, const spelling *spelt, const char *routine) {
  char name[32];
  snprintf(name, sizeof name, "%s%s%s", spelt->prefix, routine, spelt->suffix);
  return dlsym(handle, name);
}

static void try_library(const char *name) {
  void *handle = *name ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : NULL;
  for (size_t i = 0; handle && !library && i < STK_COUNT_OF(spellings); i++) {
    library_spelling = &spellings[i];
    if (find_routine(handle, library_spelling, "sgeqrf")) library = handle;
  }
}

static stk_status load_library(void) {
  const char *const names[] = {preferred, "liblapack.so.3", "libopenblas.so.0"};
  pthread_mutex_lock(&lock);
  for (size_t i = 0; !library && i < STK_COUNT_OF(names); i++) try_library(names[i]);
  bool loaded = library;
  pthread_mutex_unlock(&lock);
  if (loaded) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "linear algebra needs LAPACK 3 (liblapack.so.3): install the package "
                  "libopenblas0 or liblapack3, or NumPy's wheel, which holds one");
}

stk_status stk_lapack_integers(stk_dtype *out) {
  STK_TRY(load_library());
  *out = library_spelling->integers;
  return STK_OK;
}

/* The arguments, and after them the lengths of the text ones, which Fortran passes by value. Every
 * ABI that we run on lets a caller pass more words than the callee takes. */
typedef uintptr_t word;
typedef void fortran_routine(word, word, word, word, word, word, word, word, word, word, word, word,
                             word, word, word, word, word, word, word, word);

stk_status stk_lapack_call(const char *routine, const void *const *args, int count) {
  STK_TRY(load_library());
  fortran_routine *function = (fortran_routine *)find_routine(library, library_spelling, routine);
  if (!function) return stk_fail(STK_FAILED_PRECONDITION, "the LAPACK library lacks %s", routine);
  word w[STK_LAPACK_MOST_ARGS + 4];
  for (int i = 0; i < (int)STK_COUNT_OF(w); i++) w[i] = i < count ? (word)args[i] : 1;
  function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
           w[14], w[15], w[16], w[17], w[18], w[19]);
  return STK_OK;
}
