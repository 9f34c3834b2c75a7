#include "data/iterator/tracing.h"

#include <stdio.h>

#include "data/iterator/stage.h"

static void name_of(const stk_dataset *dataset, char *name, size_t room) {
  static const char *const readers[] = {"TFRecordDataset", "TextLineDataset",
                                        "FixedLengthRecordDataset"};
  int64_t count = 0;
  const stk_bytes *label =
      stk_setting_values(stk_settings_find(dataset->settings, "_label"), STK_STRING, &count);
  uint64_t framing = (uint64_t)stk_settings_int(dataset->settings, "framing", 0);
  if (count && label->size)
    snprintf(name, room, "%.*s", (int)stk_min((int64_t)label->size, (int64_t)room), label->data);
  else if (dataset->kind == &stk_records_stage && framing < STK_COUNT_OF(readers))
    snprintf(name, room, "%s", readers[framing]);
  else
    snprintf(name, room, "%s", dataset->kind->name);
}

stk_site stk_dataset_site(stk_dataset *dataset) {
  stk_site site = dataset->site;
  if (stk_trace_find(site)) return site;
  stk_site last_input = 0;
  for (int i = 0; i < dataset->input_count; i++) {
    last_input = stk_dataset_site(dataset->inputs[i]);
    if (!last_input) return 0; /* the recorder is full */
  }
  char name[128];
  name_of(dataset, name, sizeof name);
  stk_site made = stk_trace_site(STK_SITE_STAGE, name, dataset->kind->name, last_input);
  dataset->site = made;
  return made;
}

void stk_dataset_trace_depth(stk_dataset *dataset, const char *queue, int64_t depth) {
  stk_trace_depth(stk_trace_site(STK_SITE_QUEUE, queue, "", stk_dataset_site(dataset)), depth);
}
