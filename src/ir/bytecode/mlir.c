#include "ir/bytecode/mlir.h"

#include <inttypes.h>
#include <limits.h>

#include "ir/verify.h"

/* The version of the container that brought each feature. */
enum {
  SINCE_DIALECT_VERSIONS = 1,
  SINCE_NESTED_SECTIONS = 2,
  SINCE_USE_ORDERS = 3,
  SINCE_OPTIONAL_LOCATIONS = 4,
  SINCE_PROPERTIES = 5,
  NEWEST_VERSION = 6,
};

enum {
  SECTION_STRINGS = 0,
  SECTION_DIALECTS = 1,
  SECTION_ENTRIES = 2,
  SECTION_ENTRY_SIZES = 3,
  SECTION_IR = 4,
  SECTION_PROPERTIES = 8,
  SECTION_COUNT,
  SECTION_IS_ALIGNED = 0x80,
};

enum {
  OP_HAS_DICTIONARY = 0x01,
  OP_HAS_RESULTS = 0x02,
  OP_HAS_OPERANDS = 0x04,
  OP_HAS_SUCCESSORS = 0x08,
  OP_HAS_REGIONS = 0x10,
  OP_HAS_USE_ORDERS = 0x20,
  OP_HAS_PROPERTIES = 0x40,
};

void stk_mlir_fail(stk_mlir *mlir, stk_status failure) {
  mlir->failure = failure;
  longjmp(mlir->on_failure, 1);
}

void stk_mlir_malformed(const stk_mlir_cursor *cursor, const char *problem) {
  stk_mlir_fail(cursor->mlir, stk_fail(STK_INVALID_ARGUMENT, "malformed bytecode at byte %td: %s",
                                       cursor->at - cursor->mlir->file.data, problem));
}

static uint64_t bytes_left(const stk_mlir_cursor *cursor) {
  return (uint64_t)(cursor->end - cursor->at);
}

stk_bytes stk_mlir_bytes(stk_mlir_cursor *cursor, uint64_t size) {
  if (size > bytes_left(cursor)) stk_mlir_malformed(cursor, "the data is cut short");
  cursor->at += size;
  return (stk_bytes){cursor->at - size, size};
}

static unsigned read_byte(stk_mlir_cursor *cursor) { return *stk_mlir_bytes(cursor, 1).data; }

/* The first byte has a trailing zero bit for each byte that follows. */
uint64_t stk_mlir_varint(stk_mlir_cursor *cursor) {
  unsigned first = read_byte(cursor);
  int extra = first ? __builtin_ctz(first) : 8;
  const unsigned char *bytes = stk_mlir_bytes(cursor, (uint64_t)extra).data;
  uint64_t rest = 0;
  for (int i = 0; i < extra; i++) rest |= (uint64_t)bytes[i] << 8 * i;
  return first ? rest << (7 - extra) | first >> (extra + 1) : rest;
}

int64_t stk_mlir_signed_varint(stk_mlir_cursor *cursor) {
  uint64_t zigzag = stk_mlir_varint(cursor);
  return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

static uint64_t read_flagged(stk_mlir_cursor *cursor, bool *flag) {
  uint64_t both = stk_mlir_varint(cursor);
  *flag = both & 1;
  return both >> 1;
}

static int as_count(const stk_mlir_cursor *cursor, uint64_t count) {
  if (count > bytes_left(cursor) || count > INT_MAX / 2)
    stk_mlir_malformed(cursor, "a list is longer than its data");
  return (int)count;
}

int stk_mlir_count(stk_mlir_cursor *cursor) { return as_count(cursor, stk_mlir_varint(cursor)); }

static int as_index(const stk_mlir_cursor *cursor, uint64_t index, int count) {
  if (index >= (uint64_t)count) stk_mlir_malformed(cursor, "an index is out of range");
  return (int)index;
}

static int read_index(stk_mlir_cursor *cursor, int count) {
  return as_index(cursor, stk_mlir_varint(cursor), count);
}

/* An index which, from the version `since` on, carries a flag. */
static int read_flagged_index(stk_mlir_cursor *cursor, int count, uint64_t since, bool *flag) {
  if (cursor->mlir->version < since) return read_index(cursor, count);
  return as_index(cursor, read_flagged(cursor, flag), count);
}

stk_bytes stk_mlir_string(stk_mlir_cursor *cursor) {
  int index = read_index(cursor, cursor->mlir->strings.count);
  return cursor->mlir->strings.items[index];
}

/* section := id size [alignment padding] data */
static stk_mlir_cursor read_section(stk_mlir_cursor *cursor, unsigned *id) {
  unsigned first = read_byte(cursor);
  uint64_t size = stk_mlir_varint(cursor);
  if (first & SECTION_IS_ALIGNED) {
    uint64_t alignment = stk_mlir_varint(cursor);
    if (!alignment || alignment & (alignment - 1)) stk_mlir_malformed(cursor, "a bad alignment");
    stk_mlir_bytes(cursor, -(uint64_t)(cursor->at - cursor->mlir->file.data) & (alignment - 1));
  }
  *id = first & ~(unsigned)SECTION_IS_ALIGNED;
  if (*id >= SECTION_COUNT) stk_mlir_malformed(cursor, "an unknown section");
  return stk_mlir_open(cursor->mlir, stk_mlir_bytes(cursor, size));
}

/* strings := count size* text*, with the sizes last to first and a NUL after each text */
static void parse_strings(stk_mlir *mlir, stk_mlir_cursor section) {
  mlir->strings.count = stk_mlir_count(&section);
  mlir->strings.items = STK_NEW(&mlir->arena, stk_bytes, mlir->strings.count);
  for (int i = mlir->strings.count - 1; i >= 0; i--) {
    int size = stk_mlir_count(&section);
    if (!size) stk_mlir_malformed(&section, "a string has no end");
    section.end -= size;
    mlir->strings.items[i] = (stk_bytes){section.end, (size_t)size - 1};
  }
}

static stk_bytes read_dialect(stk_mlir_cursor *cursor) {
  int index = read_index(cursor, cursor->mlir->dialects.count);
  return cursor->mlir->dialects.items[index];
}

/* dialects := count (name [version-section])* [op-count] (dialect count op-name*)* */
static void parse_dialects(stk_mlir *mlir, stk_mlir_cursor section) {
  for (int left = stk_mlir_count(&section); left > 0; left--) {
    bool has_version = false;
    unsigned id = 0;
    int name =
        read_flagged_index(&section, mlir->strings.count, SINCE_DIALECT_VERSIONS, &has_version);
    if (has_version) read_section(&section, &id);
    STK_PUSH(&mlir->arena, mlir->dialects, mlir->strings.items[name]);
  }
  if (mlir->version >= SINCE_OPTIONAL_LOCATIONS) stk_mlir_varint(&section);
  while (bytes_left(&section)) {
    stk_bytes dialect = read_dialect(&section);
    for (int left = stk_mlir_count(&section); left > 0; left--) {
      bool registered = false;
      int name = read_flagged_index(&section, mlir->strings.count, SINCE_PROPERTIES, &registered);
      STK_PUSH(&mlir->arena, mlir->op_names,
               (stk_mlir_op_name){.dialect = dialect, .name = mlir->strings.items[name]});
    }
  }
}

static stk_mlir_dialect dialect_named(stk_bytes name) {
  if (stk_bytes_are(name, "vhlo")) return STK_DIALECT_VHLO;
  if (stk_bytes_are(name, "sdy")) return STK_DIALECT_SDY;
  return stk_bytes_are(name, "builtin") ? STK_DIALECT_BUILTIN : STK_DIALECT_OTHER;
}

/* sizes := attribute-count type-count (dialect count size*)* */
static void parse_entries(stk_mlir *mlir, stk_mlir_cursor sizes, stk_mlir_cursor encodings) {
  mlir->attrs.count = stk_mlir_count(&sizes);
  mlir->types.count = stk_mlir_count(&sizes);
  int total = mlir->attrs.count + mlir->types.count;
  stk_mlir_entry *entries = STK_NEW(&mlir->arena, stk_mlir_entry, total);
  mlir->attrs.items = entries;
  mlir->types.items = entries + mlir->attrs.count;
  for (int done = 0; done < total;) {
    stk_mlir_dialect dialect = dialect_named(read_dialect(&sizes));
    for (int left = read_index(&sizes, total - done + 1); left > 0; left--, done++) {
      bool is_binary = false;
      entries[done].encoding = stk_mlir_bytes(&encodings, read_flagged(&sizes, &is_binary));
      entries[done].dialect = is_binary ? dialect : STK_DIALECT_OTHER;
    }
  }
}

/* properties := count (size data)* */
static void parse_properties(stk_mlir *mlir, stk_mlir_cursor section) {
  if (!bytes_left(&section)) return;
  for (int left = stk_mlir_count(&section); left > 0; left--) {
    stk_bytes entry = stk_mlir_bytes(&section, stk_mlir_varint(&section));
    STK_PUSH(&mlir->arena, mlir->properties, entry);
  }
}

/* The values that a region defines. Their numbers follow all those of the region around it. */
typedef struct numbering {
  const struct numbering *outer; /* NULL if the region is isolated */
  stk_mlir_value *values;
  uint64_t first;
  int count, defined, depth;
} numbering;

static stk_mlir_value *define_values(const stk_mlir_cursor *cursor, numbering *scope, int count) {
  if (count > scope->count - scope->defined)
    stk_mlir_malformed(cursor, "a region has more values than it declares");
  scope->defined += count;
  return scope->values + scope->defined - count;
}

static stk_mlir_value *read_operand(stk_mlir_cursor *cursor, const numbering *scope) {
  uint64_t number = stk_mlir_varint(cursor);
  while (scope->outer && number < scope->first) scope = scope->outer;
  return &scope->values[as_index(cursor, number - scope->first, scope->defined)];
}

/* use-orders := [count] ([value] size position*)*, the optional parts only for several values */
static void skip_use_orders(stk_mlir_cursor *cursor, int value_count) {
  for (int left = value_count > 1 ? stk_mlir_count(cursor) : 1; left > 0; left--) {
    if (value_count > 1) stk_mlir_varint(cursor);
    for (uint64_t size = stk_mlir_varint(cursor) >> 1; size > 0; size--) stk_mlir_varint(cursor);
  }
}

static void parse_block(stk_mlir_cursor *cursor, numbering *scope, stk_mlir_region *region);

/* region := block-count [value-count block] */
static void parse_region(stk_mlir_cursor *cursor, const numbering *outer, bool isolated,
                         stk_mlir_region *region) {
  uint64_t blocks = stk_mlir_varint(cursor);
  if (!blocks) return;
  if (blocks > 1) stk_mlir_malformed(cursor, "a region has several blocks");
  numbering scope = {.count = stk_mlir_count(cursor), .depth = outer->depth + 1};
  if (scope.depth > STK_MAX_NESTING + 1) /* the module's own region is not the program's */
    stk_mlir_fail(cursor->mlir, stk_nesting_failure());
  if (!isolated) {
    scope.outer = outer;
    scope.first = outer->first + (uint64_t)outer->count;
  }
  scope.values = STK_NEW(&cursor->mlir->arena, stk_mlir_value, scope.count);
  parse_block(cursor, &scope, region);
  if (scope.defined < scope.count)
    stk_mlir_malformed(cursor, "a region has fewer values than it declares");
}

/* regions := count region*; those that use no outer value sit in a section of their own */
static void parse_regions(stk_mlir_cursor *cursor, const numbering *scope, stk_mlir_op *op) {
  bool isolated = false;
  op->region_count = as_count(cursor, read_flagged(cursor, &isolated));
  op->regions = STK_NEW(&cursor->mlir->arena, stk_mlir_region, op->region_count);
  stk_mlir_cursor section;
  if (isolated && cursor->mlir->version >= SINCE_NESTED_SECTIONS) {
    unsigned id = 0;
    section = read_section(cursor, &id);
    if (id != SECTION_IR) stk_mlir_malformed(&section, "expected a section of regions");
    cursor = &section;
  }
  for (int i = 0; i < op->region_count; i++) parse_region(cursor, scope, isolated, &op->regions[i]);
}

/* op := name mask location [dictionary] [properties] [results] [operands] [use-orders] [regions] */
static void parse_op(stk_mlir_cursor *cursor, numbering *scope, stk_mlir_op *op) {
  stk_mlir *mlir = cursor->mlir;
  op->name = &mlir->op_names.items[read_index(cursor, mlir->op_names.count)];
  unsigned mask = read_byte(cursor);
  if (mask & OP_HAS_SUCCESSORS) stk_mlir_malformed(cursor, "an op branches to another block");
  op->location = stk_mlir_varint(cursor);
  op->dictionary = mask & OP_HAS_DICTIONARY ? stk_mlir_varint(cursor) : STK_MLIR_ABSENT;
  if (mask & OP_HAS_PROPERTIES)
    op->properties = mlir->properties.items[read_index(cursor, mlir->properties.count)];
  op->result_count = mask & OP_HAS_RESULTS ? stk_mlir_count(cursor) : 0;
  op->results = define_values(cursor, scope, op->result_count);
  for (int i = 0; i < op->result_count; i++) op->results[i].type = stk_mlir_varint(cursor);
  op->operand_count = mask & OP_HAS_OPERANDS ? stk_mlir_count(cursor) : 0;
  op->operands = STK_NEW(&mlir->arena, stk_mlir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) op->operands[i] = read_operand(cursor, scope);
  if (mask & OP_HAS_USE_ORDERS) skip_use_orders(cursor, op->result_count);
  if (mask & OP_HAS_REGIONS) parse_regions(cursor, scope, op);
}

/* args := count (type [location])* [use-orders] */
static void parse_args(stk_mlir_cursor *cursor, numbering *scope, stk_mlir_region *region) {
  const stk_mlir *mlir = cursor->mlir;
  region->arg_count = stk_mlir_count(cursor);
  region->args = define_values(cursor, scope, region->arg_count);
  for (int i = 0; i < region->arg_count; i++) {
    bool located = true;
    region->args[i].type =
        (uint64_t)read_flagged_index(cursor, mlir->types.count, SINCE_OPTIONAL_LOCATIONS, &located);
    if (located) stk_mlir_varint(cursor);
  }
  if (mlir->version >= SINCE_USE_ORDERS && read_byte(cursor))
    skip_use_orders(cursor, region->arg_count);
}

/* block := op-count [args] op* */
static void parse_block(stk_mlir_cursor *cursor, numbering *scope, stk_mlir_region *region) {
  bool has_args = false;
  region->op_count = as_count(cursor, read_flagged(cursor, &has_args));
  if (has_args) parse_args(cursor, scope, region);
  region->ops = STK_NEW(&cursor->mlir->arena, stk_mlir_op, region->op_count);
  for (int i = 0; i < region->op_count; i++) parse_op(cursor, scope, &region->ops[i]);
}

/* header := magic version producer */
static void parse_header(stk_mlir *mlir, stk_mlir_cursor *cursor) {
  if (bytes_left(cursor) < 4 || !stk_bytes_are(stk_mlir_bytes(cursor, 4), "ML\xefR"))
    stk_mlir_fail(mlir, stk_fail(STK_INVALID_ARGUMENT, "the program is not MLIR bytecode"));
  mlir->version = stk_mlir_varint(cursor);
  while (read_byte(cursor)) continue;
  if (mlir->version > NEWEST_VERSION)
    stk_mlir_fail(mlir, stk_fail(STK_UNIMPLEMENTED,
                                 "bytecode version %" PRIu64 " is newer than %d, the last we read",
                                 mlir->version, NEWEST_VERSION));
}

/* file := header section*, with the sections in any order */
void stk_mlir_parse(stk_mlir *mlir) {
  stk_mlir_cursor cursor = stk_mlir_open(mlir, mlir->file);
  parse_header(mlir, &cursor);
  stk_mlir_cursor sections[SECTION_COUNT] = {0};
  while (bytes_left(&cursor)) {
    unsigned id = 0;
    stk_mlir_cursor section = read_section(&cursor, &id);
    if (sections[id].mlir) stk_mlir_malformed(&section, "a section is repeated");
    sections[id] = section;
  }
  for (int id = 0; id <= SECTION_IR; id++)
    if (!sections[id].mlir) stk_mlir_malformed(&cursor, "a section is missing");
  parse_strings(mlir, sections[SECTION_STRINGS]);
  parse_dialects(mlir, sections[SECTION_DIALECTS]);
  parse_entries(mlir, sections[SECTION_ENTRY_SIZES], sections[SECTION_ENTRIES]);
  if (sections[SECTION_PROPERTIES].mlir) parse_properties(mlir, sections[SECTION_PROPERTIES]);
  numbering top = {.values = STK_NEW(&mlir->arena, stk_mlir_value, 0)};
  parse_block(&sections[SECTION_IR], &top, &mlir->top);
}
