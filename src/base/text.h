/* Text that came from users and their files, and must stay text. */
#ifndef STK_BASE_TEXT_H
#define STK_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/bytes.h"

/* The bytes of the character at `at`, or 0 if they are not UTF-8. */
size_t stk_decode_utf8(stk_bytes text, size_t at, uint32_t *code);

bool stk_is_control(uint32_t code);

/* In quotes. Control characters are escaped, and what is not UTF-8 becomes U+FFFD. */
void stk_print_json_text(FILE *to, stk_bytes text);

/* As many characters as fit before a NUL. Controls and what is not UTF-8 become question marks. */
void stk_copy_printable(char *to, size_t room, const char *from);

#endif
