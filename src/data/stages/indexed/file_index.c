#include "data/stages/indexed/file_index.h"

#include "base/util.h"
#include "data/columns/random.h"
#include "data/plan/stamps.h"
#include "data/stages/sources/records.h"
#include "io/files.h"

static stk_status stamp_of(const char *path, const stk_record_options *options, int64_t *size,
                           uint64_t *out) {
  stk_file_identity identity;
  stk_stamp stamp;
  if (stk_file_may_block(path))
    return stk_fail(STK_INVALID_ARGUMENT,
                    "only a plain file on a local or mounted disk can be read out of order");
  STK_TRY(stk_file_identify(path, &identity));
  STK_TRY(stk_stamp_files(&path, 0, 1, &stamp));
  const int64_t layout[] = {options->framing,      options->compression,  options->max_record_bytes,
                            options->record_bytes, options->header_bytes, options->footer_bytes};
  *size = identity.size;
  *out = stk_random_bits(stamp.content, stamp.time);
  for (size_t i = 0; i < STK_COUNT_OF(layout); i++)
    *out = stk_random_bits(*out, (uint64_t)layout[i]);
  return STK_OK;
}

stk_status stk_file_index_find(const char *path, const char *kept, const stk_settings *settings,
                               stk_file_index *out) {
  *out = (stk_file_index){0};
  stk_record_options options = stk_record_options_of(settings);
  uint64_t stamp = 0, afterwards = 0;
  STK_TRY(stk_path_blame(stamp_of(path, &options, &out->size, &stamp), path));
  stk_status unfit = stk_record_index_read(kept, stamp, &out->index);
  if (!unfit) return STK_OK;
  stk_status_free(unfit);
  stk_file_index_free(out);
  STK_TRY(stk_record_index_build(path, &options, &out->index));
  STK_TRY(stk_path_blame(stamp_of(path, &options, &out->size, &afterwards), path));
  if (afterwards != stamp)
    return stk_path_blame(
        stk_fail(STK_FAILED_PRECONDITION, "the file changed while it was being indexed"), path);
  out->refusal = stk_record_index_write(kept, stamp, &out->index);
  return STK_OK;
}

void stk_file_index_free(stk_file_index *found) {
  stk_free(found->index.offsets);
  stk_status_free(found->refusal);
  *found = (stk_file_index){0};
}
