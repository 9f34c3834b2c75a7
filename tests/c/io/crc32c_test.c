#include "io/crc32c.h"

#include "check.h"

TEST(gives_the_values_of_rfc_3720) {
  unsigned char data[32] = {0};
  assert_int_equal(stk_crc32c(data, sizeof data), 0x8a9136aa);
  for (int i = 0; i < 32; i++) data[i] = (unsigned char)i;
  assert_int_equal(stk_crc32c(data, sizeof data), 0x46dd794e);
  assert_int_equal(stk_crc32c_portable(data, sizeof data), 0x46dd794e);
}

TEST(all_paths_agree_on_odd_sizes_and_addresses) {
  enum { COUNT = 131 };
  unsigned char data[400];
  for (size_t i = 0; i < sizeof data; i++) data[i] = (unsigned char)(i * i * 37 + i / 3);
  stk_bytes messages[COUNT];
  uint32_t crcs[COUNT];
  for (size_t i = 0; i < COUNT; i++) messages[i] = (stk_bytes){data + i % 9, i * 53 % 257};
  stk_crc32c_many(messages, COUNT, crcs);
  for (int i = 0; i < COUNT; i++) {
    assert_int_equal(crcs[i], stk_crc32c_portable(messages[i].data, messages[i].size));
    assert_int_equal(crcs[i], stk_crc32c(messages[i].data, messages[i].size));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(gives_the_values_of_rfc_3720),
                                     cmocka_unit_test(all_paths_agree_on_odd_sizes_and_addresses)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
