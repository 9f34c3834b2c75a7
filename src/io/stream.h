/* Byte streams. A file system makes them; a codec is a stream that wraps another. Each belongs to
 * one thread at a time. Their failures need not name the file: the layer above does. */
#ifndef STK_IO_STREAM_H
#define STK_IO_STREAM_H

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

typedef struct stk_source {
  /* Reads at least one byte and at most `size`, or none at the end. */
  stk_status (*read)(struct stk_source *source, void *into, int64_t size, int64_t *got);
  void (*close)(struct stk_source *source);
  /* Moves to a byte, or returns false and stays. Optional. */
  bool (*seek)(struct stk_source *source, int64_t offset);
  /* How much of the file has been read, from 0 to 1; 0 if that is not known. */
  double (*progress)(struct stk_source *source);
  bool is_expanded; /* the file system has undone a compression by itself */
} stk_source;

/* Brings a source from byte `from` to byte `to`, or to its end, by seeking or else by reading. */
stk_status stk_source_move(stk_source *source, int64_t from, int64_t to);

/* A file that is read at scattered places. Any number of threads may read it at once. */
typedef struct stk_scattered_file {
  /* Reads exactly `size` bytes. Unless it `waits`, it may only ask the disk for them. */
  stk_status (*read)(struct stk_scattered_file *file, int64_t offset, void *into, int64_t size,
                     bool waits, bool *is_read);
  void (*close)(struct stk_scattered_file *file);
} stk_scattered_file;

/* What is written appears under its name only when published, so that a writer that fails or is
 * killed leaves nothing that could be taken for the whole. */
typedef struct stk_sink {
  stk_status (*write)(struct stk_sink *sink, const void *data, int64_t size);
  /* Makes all that was written so far visible. The `last` time makes it durable too, and nothing is
   * written after it. */
  stk_status (*publish)(struct stk_sink *sink, bool last);
  void (*close)(struct stk_sink *sink);
  /* For files that must appear together: ends the writing, and leaves the least that can fail to
   * `publish`. */
  stk_status (*seal)(struct stk_sink *sink);
  /* Instead of the last publication: puts back the file that earlier ones replaced. Where there was
   * none, a sealed file is removed, and what another has published stays. */
  stk_status (*retract)(struct stk_sink *sink);
} stk_sink;

#endif
