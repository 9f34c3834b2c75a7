#include "runtime/processes/mpi.h"

#include <dlfcn.h>
#include <string.h>

/* A pointer in Open MPI and an int in MPICH. Either is passed in one register, and on a
 * little-endian machine is written to the start of a zeroed word. */
typedef uintptr_t handle;

enum { MPICH_WORLD = 0x44000000, MPICH_BYTE = 0x4c00010d, MPICH_ERRORS_RETURN = 0x54000001 };
enum { THREAD_SERIALIZED = 2, STATUS_WORDS = 8, LONGEST_ERROR = 1024 };

#define MPI_FUNCTIONS(X)                                          \
  X(Initialized, int *)                                           \
  X(Finalized, int *)                                             \
  X(Init_thread, int *, char ***, int, int *)                     \
  X(Finalize, void)                                               \
  X(Comm_dup, handle, handle *)                                   \
  X(Comm_set_errhandler, handle, handle)                          \
  X(Comm_size, handle, int *)                                     \
  X(Comm_rank, handle, int *)                                     \
  X(Isend, const void *, int, handle, int, int, handle, handle *) \
  X(Irecv, void *, int, handle, int, int, handle, handle *)       \
  X(Test, handle *, int *, void *)                                \
  X(Error_string, int, char *, int *)

#define AS_FIELD(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
static struct {
  MPI_FUNCTIONS(AS_FIELD)
  handle world, byte, errors_return, communicator;
  bool is_ours;
} mpi;

static stk_status check(int code, const char *function) {
  if (!code) return STK_OK;
  char text[LONGEST_ERROR] = "";
  int length = 0;
  mpi.Error_string(code, text, &length);
  return stk_fail(STK_UNAVAILABLE, "MPI_%s: %s", function, text);
}

#define CALL(name, ...) check(mpi.name(__VA_ARGS__), #name)

/* Only a library that speaks the launcher's protocol is tried, since MPI ends a process that it
 * cannot connect. */
static const struct {
  const char *package, *names[4];
} libraries[] = {
    [STK_WIRING_OPEN_MPI] = {"openmpi-bin", {"libmpi.so.40", "libmpi.so"}},
    [STK_WIRING_PMIX] = {"openmpi-bin", {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"}},
    [STK_WIRING_PMI] = {"mpich", {"libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12"}},
};

/* Open MPI's plugins expect its symbols to be global. */
static stk_status open_library(stk_launch launch, const char *path, void **out) {
  if (launch.wiring == STK_WIRING_NONE)
    return stk_fail(
        STK_FAILED_PRECONDITION,
        "%s started %d processes, but gave them no way to join by MPI: %s; " STK_TO_STAND_ALONE,
        launch.launcher, launch.count, launch.remedy);
  const char *const given[] = {path, NULL};
  const char *const *names = *path ? given : libraries[launch.wiring].names;
  *out = NULL;
  for (size_t i = 0; !*out && names[i]; i++) *out = dlopen(names[i], RTLD_NOW | RTLD_GLOBAL);
  if (*out) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "several processes need MPI, but %s cannot be loaded: install the package %s, or "
                  "name the library with --mpi_library in STOKER_FLAGS",
                  names[0], libraries[launch.wiring].package);
}

static stk_status find(void *library, const char *name, void *out) {
  void *address = dlsym(library, name);
  if (!address) return stk_fail(STK_FAILED_PRECONDITION, "the MPI library lacks %s", name);
  memcpy(out, (const void *)&address, sizeof address);
  return STK_OK;
}

static stk_status find_symbols(void *library) {
#define AS_LOOKUP(name, ...) STK_TRY(find(library, "MPI_" #name, (void *)&mpi.name));
  MPI_FUNCTIONS(AS_LOOKUP)
  mpi.world = MPICH_WORLD;
  mpi.byte = MPICH_BYTE;
  mpi.errors_return = MPICH_ERRORS_RETURN;
  if (!dlsym(library, "ompi_mpi_comm_world")) return STK_OK;
  /* A program that links MPI holds the copies that the library itself uses. */
  STK_TRY(find(RTLD_DEFAULT, "ompi_mpi_comm_world", &mpi.world));
  STK_TRY(find(RTLD_DEFAULT, "ompi_mpi_byte", &mpi.byte));
  return find(RTLD_DEFAULT, "ompi_mpi_errors_return", &mpi.errors_return);
}

stk_status stk_mpi_start(stk_launch launch, const char *path) {
  void *library = NULL;
  STK_TRY(open_library(launch, path, &library));
  STK_TRY(find_symbols(library));
  int started = 0, ended = 0, level = 0, count = 0, index = 0;
  STK_TRY(CALL(Finalized, &ended));
  if (ended) return stk_fail(STK_FAILED_PRECONDITION, "MPI has been finalised");
  STK_TRY(CALL(Initialized, &started));
  if (!started) STK_TRY(CALL(Init_thread, NULL, NULL, THREAD_SERIALIZED, &level));
  mpi.is_ours |= !started;
  STK_TRY(CALL(Comm_size, mpi.world, &count));
  STK_TRY(CALL(Comm_rank, mpi.world, &index));
  if (count != launch.count || index != launch.index)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "the launcher made this process %d of %d, but MPI sees %d of %d: the library "
                    "must be the launcher's own (--mpi_library)",
                    launch.index, launch.count, index, count);
  STK_TRY(CALL(Comm_dup, mpi.world, &mpi.communicator));
  return CALL(Comm_set_errhandler, mpi.communicator, mpi.errors_return);
}

bool stk_mpi_is_running(void) {
  int ended = 0;
  return mpi.communicator && !mpi.Finalized(&ended) && !ended;
}

void stk_mpi_stop(void) {
  if (mpi.is_ours) mpi.Finalize();
}

stk_status stk_mpi_send(const void *data, int bytes, int process, stk_mpi_request *out) {
  *out = 0;
  return CALL(Isend, data, bytes, mpi.byte, process, 0, mpi.communicator, out);
}

stk_status stk_mpi_receive(void *data, int bytes, int process, stk_mpi_request *out) {
  *out = 0;
  return CALL(Irecv, data, bytes, mpi.byte, process, 0, mpi.communicator, out);
}

stk_status stk_mpi_test(stk_mpi_request *request, bool *done) {
  uint64_t status[STATUS_WORDS];
  int flag = 0;
  STK_TRY(CALL(Test, request, &flag, status));
  *done = flag;
  return STK_OK;
}
