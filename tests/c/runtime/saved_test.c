/* Saved executables. */
#include "runtime/executable/saved.h"

#include "base/memory.h"
#include "check.h"
#include "ir/sample.h"
#include "runtime/executable/executable.h"

static stk_bytes text(const char *of) { return (stk_bytes){(const unsigned char *)of, strlen(of)}; }

static stk_bytes save_sample(const char *options) {
  stk_section sections[] = {{"program", sample_bytecode()}, {"options", text(options)}};
  stk_bytes file;
  assert_ok(stk_saved_encode(sections, 2, &file));
  return file;
}

/* Files in this layout are in users' hands. */
TEST(format_1_stays_readable) {
  unsigned char bytes[70] = "STKEXEC\1\1\0\0\0\1\0\0\0\2\0\0\0\0\0\0\0a";
  memcpy(bytes + 64, (unsigned char[]){'h', 'i', 0x2d, 0x2b, 0x1, 0xa3}, 6);
  stk_bytes file = {bytes, sizeof bytes}, found;
  assert_ok(stk_saved_check(file));
  assert_ok(stk_saved_find(file, "a", &found));
  assert_int_equal(found.size, 2);
  assert_memory_equal(found.data, "hi", 2);
  assert_fails(stk_saved_find(file, "b", &found), STK_NOT_FOUND, "no section 'b'");
  bytes[7] = 2;
  assert_fails(stk_saved_check(file), STK_UNIMPLEMENTED, "has format 2");
}

TEST(every_cut_and_every_flipped_byte_is_noticed) {
  stk_bytes file = save_sample("");
  for (size_t at = 0; at < file.size; at++) {
    assert_fails(stk_saved_check((stk_bytes){file.data, at}), STK_DATA_LOSS, "saved executable");
    ((unsigned char *)file.data)[at] ^= 0x80;
    assert_fails(stk_saved_check(file), at == 7 ? STK_UNIMPLEMENTED : STK_DATA_LOSS, "saved");
    ((unsigned char *)file.data)[at] ^= 0x80;
  }
  stk_saved_free(file);
}

TEST(a_file_may_only_shape_its_program) {
  stk_device device = stk_default_device();
  stk_executable *executable = NULL;
  stk_bytes file = save_sample("flags.save_vertex_graph=graphs\n");
  assert_fails(stk_executable_load(&device, file, &executable), STK_INVALID_ARGUMENT,
               "does not belong");
  stk_saved_free(file);
}

TEST(loading_and_saving_again_gives_the_same_though_any_allocation_may_fail) {
  stk_device device = stk_default_device();
  stk_bytes file = save_sample("compiler.tiles=3\nfloating_point_behaviour.set_all=true\n");
  bool untouched = false;
  for (int64_t count = 0; !untouched; count++) {
    stk_executable *executable = NULL;
    stk_bytes again = {0};
    stk_fail_allocation_after(count);
    stk_status status = stk_executable_load(&device, file, &executable);
    if (!status) status = stk_executable_serialize(executable, NULL, 0, &again);
    untouched = stk_fail_allocation_after(-1);
    if (status) assert_int_equal(stk_status_code(status), STK_RESOURCE_EXHAUSTED);
    if (untouched) {
      assert_int_equal(again.size, file.size);
      assert_memory_equal(again.data, file.data, file.size);
    }
    stk_status_free(status);
    stk_saved_free(again);
    stk_executable_destroy(executable);
  }
  stk_saved_free(file);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(format_1_stays_readable),
      cmocka_unit_test(every_cut_and_every_flipped_byte_is_noticed),
      cmocka_unit_test(a_file_may_only_shape_its_program),
      cmocka_unit_test(loading_and_saving_again_gives_the_same_though_any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
