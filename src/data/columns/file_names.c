#include "data/columns/file_names.h"

#include "base/bytes.h"
#include "data/columns/random.h"

struct stk_file_name {
  uint64_t file;
  char *path; /* NULL in a free slot */
};

void stk_file_names_free(stk_file_names *names) {
  for (uint64_t i = 0; i < names->capacity; i++) stk_free(names->slots[i].path);
  stk_free(names->slots);
  *names = (stk_file_names){0};
}

static struct stk_file_name *find(const stk_file_names *names, uint64_t file) {
  for (uint64_t i = file;; i++) {
    struct stk_file_name *slot = &names->slots[i & (names->capacity - 1)];
    if (!slot->path || slot->file == file) return slot;
  }
}

static stk_status make_room(stk_file_names *names) {
  if (2 * names->count < names->capacity) return STK_OK;
  stk_file_names larger = {NULL, names->count, names->capacity ? 2 * names->capacity : 16};
  larger.slots = stk_calloc(larger.capacity, sizeof *larger.slots);
  if (!larger.slots) return stk_out_of_memory();
  for (uint64_t i = 0; i < names->capacity; i++)
    if (names->slots[i].path) *find(&larger, names->slots[i].file) = names->slots[i];
  stk_free(names->slots);
  *names = larger;
  return STK_OK;
}

stk_status stk_file_names_add(stk_file_names *names, stk_bytes name, uint64_t *file,
                              const char **path) {
  if (!name.size || memchr(name.data, 0, name.size))
    return stk_fail(STK_INVALID_ARGUMENT, "a file's name is empty or holds a NUL byte");
  STK_TRY(make_room(names));
  *file = 0;
  for (size_t i = 0; i < name.size; i++) *file = stk_random_bits(*file, name.data[i]);
  struct stk_file_name *slot = find(names, *file);
  while (slot->path && !stk_bytes_are(name, slot->path)) slot = find(names, ++*file);
  if (!slot->path) {
    *slot = (struct stk_file_name){*file, stk_calloc(name.size + 1, 1)};
    if (!slot->path) return stk_out_of_memory();
    memcpy(slot->path, name.data, name.size);
    names->count++;
  }
  *path = slot->path;
  return STK_OK;
}

stk_status stk_file_names_blame(const stk_file_names *names, const stk_origin *origin,
                                stk_status status) {
  const char *path = origin && names->count ? find(names, origin->file)->path : NULL;
  return path ? stk_record_blame(status, path, origin->place) : status;
}
