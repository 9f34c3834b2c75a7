#include "io/compression/compression.h"

#include "base/util.h"
#include "check.h"

enum { PLAIN_BYTES = 150000 };

typedef struct {
  stk_sink base;
  unsigned char data[2 * PLAIN_BYTES];
  int64_t size;
} memory_sink;

static stk_status write_memory(stk_sink *sink, const void *data, int64_t size) {
  memory_sink *self = (memory_sink *)sink;
  memcpy(self->data + self->size, data, (size_t)size);
  self->size += size;
  return STK_OK;
}

static stk_status publish_memory(stk_sink *sink, bool last) {
  (void)sink, (void)last;
  return STK_OK;
}

static void close_sink(stk_sink *sink) { (void)sink; }

/* Gives its bytes in pieces of random sizes, as a pipe or a socket would. */
typedef struct {
  stk_source base;
  stk_bytes left;
  int64_t largest_piece;
} memory_source;

static int64_t random_below(int64_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(state >> 33) % limit;
}

static stk_status read_memory(stk_source *source, void *into, int64_t size, int64_t *got) {
  memory_source *self = (memory_source *)source;
  *got = stk_min(stk_min(size, (int64_t)self->left.size), 1 + random_below(self->largest_piece));
  memcpy(into, self->left.data, (size_t)*got);
  self->left = (stk_bytes){self->left.data + *got, self->left.size - (size_t)*got};
  return STK_OK;
}

static void close_source(stk_source *source) { (void)source; }

static unsigned char plain[PLAIN_BYTES], unpacked[8 * PLAIN_BYTES];
static memory_sink packed;

/* In members of random sizes and levels. */
static void pack(stk_compression format, int64_t size, int64_t largest_member) {
  for (int64_t i = 0; i < size; i++)
    plain[i] = i > 99 && i % 64 < 40 ? plain[i - 99] : (unsigned char)random_below(i % 999 + 1);
  packed = (memory_sink){
      .base = {.write = write_memory, .publish = publish_memory, .close = close_sink}};
  for (int64_t at = 0, member = 0; at < size; at += member) {
    member = stk_min(size - at, random_below(largest_member));
    stk_sink *sink = &packed.base;
    assert_ok(stk_compress(&(stk_deflate_options){format, (int)random_below(4), 15, 8, 0}, &sink));
    assert_ok(sink->write(sink, plain + at, member));
    assert_ok(sink->publish(sink, true));
    sink->close(sink);
  }
}

static stk_status unpack(stk_compression format, bool portably, int64_t piece, int64_t *size) {
  memory_source stored = {
      {.read = read_memory, .close = close_source}, {packed.data, (size_t)packed.size}, piece};
  stk_source *source = &stored.base;
  STK_TRY((portably ? stk_decompress_portably : stk_decompress)(format, (stk_bytes){0}, &source));
  stk_status status = STK_OK;
  *size = 0;
  for (int64_t got = 1; !status && got; *size += got)
    status = source->read(source, unpacked + *size, 1 + random_below(piece), &got);
  source->close(source);
  return status;
}

TEST(both_inflaters_read_all_members_however_the_bytes_arrive) {
  static const int64_t pieces[] = {1, 3, 17, 400, 100000};
  for (int round = 0; round < 40; round++) {
    stk_compression format = round % 2 ? STK_GZIP : STK_ZLIB;
    int64_t piece = pieces[round % 5], size = piece < 100 ? 6000 : PLAIN_BYTES, got = 0;
    pack(format, size, round % 4 < 2 ? size / 20 : size);
    for (int portably = 0; portably < 2; portably++) {
      assert_ok(unpack(format, portably, piece, &got));
      assert_int_equal(got, size);
      assert_memory_equal(unpacked, plain, (size_t)size);
    }
  }
}

TEST(damage_is_reported_or_harmless) {
  for (int round = 0; round < 600; round++) {
    stk_compression format = round % 2 ? STK_GZIP : STK_ZLIB;
    pack(format, 900, 900);
    packed.data[random_below(packed.size)] ^= 1 << round % 8;
    int64_t got = 0;
    stk_status status = unpack(format, round % 4 < 2, 500, &got);
    if (status) assert_int_equal(stk_status_code(status), STK_DATA_LOSS);
    if (!status) assert_true(got == 900 && memcmp(unpacked, plain, 900) == 0);
    stk_status_free(status);
  }
}

static int64_t good_bytes_before_failing(bool portably) {
  int64_t got = 0, good = 0;
  stk_status_free(unpack(STK_GZIP, portably, 50, &got));
  while (good < got && unpacked[good] == plain[good]) good++;
  return good;
}

TEST(the_data_before_damage_all_arrives) {
  for (int round = 0; round < 200; round++) {
    pack(STK_GZIP, 3000, 6000);
    int64_t size = stk_min(packed.size / 4, 16);
    memset(packed.data + random_below(packed.size - size), 0xff, (size_t)size);
    assert_true(good_bytes_before_failing(false) >= good_bytes_before_failing(true));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(both_inflaters_read_all_members_however_the_bytes_arrive),
      cmocka_unit_test(damage_is_reported_or_harmless),
      cmocka_unit_test(the_data_before_damage_all_arrives)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
