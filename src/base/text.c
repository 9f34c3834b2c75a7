#include "base/text.h"

#include <string.h>

size_t stk_decode_utf8(stk_bytes text, size_t at, uint32_t *code) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  *code = text.data[at];
  if (*code < 0x80) return 1;
  size_t size = *code < 0xe0 ? 2 : *code < 0xf0 ? 3 : 4;
  if (*code < 0xc0 || *code >= 0xf8 || size > text.size - at) return 0;
  *code &= 0x7fU >> size;
  for (size_t i = 1; i < size; i++) {
    if (text.data[at + i] >> 6 != 2) return 0;
    *code = *code << 6 | (text.data[at + i] & 0x3fU);
  }
  bool is_surrogate = *code >= 0xd800 && *code < 0xe000;
  return *code < least[size] || *code > 0x10ffff || is_surrogate ? 0 : size;
}

bool stk_is_control(uint32_t code) {
  bool breaks_or_reorders = code == 0x61c || code == 0x200e || code == 0x200f ||
                            (code >= 0x2028 && code <= 0x202e) ||
                            (code >= 0x2066 && code <= 0x206f);
  bool is_unseen = code == 0x200b || code == 0xfeff || (code >= 0xfff9 && code <= 0xfffb);
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || breaks_or_reorders || is_unseen;
}

void stk_print_json_text(FILE *to, stk_bytes text) {
  fputc('"', to);
  for (size_t at = 0; at < text.size;) {
    uint32_t code = 0;
    size_t size = stk_decode_utf8(text, at, &code);
    if (!size)
      fputs("\\ufffd", to);
    else if (code == '"' || code == '\\' || code == '\n')
      fprintf(to, "\\%c", code == '\n' ? 'n' : (int)code);
    else if (stk_is_control(code))
      fprintf(to, "\\u%04x", code);
    else
      fwrite(text.data + at, 1, size, to);
    at += size ? size : 1;
  }
  fputc('"', to);
}

void stk_copy_printable(char *to, size_t room, const char *from) {
  stk_bytes text = stk_bytes_of(from);
  size_t at = 0;
  while (at < text.size) {
    uint32_t code = text.data[at];
    size_t size = code < 0x80 ? 1 : stk_decode_utf8(text, at, &code);
    if (size && stk_is_control(code)) size = 0;
    if (at + (size ? size : 1) >= room) break;
    if (!size) to[at++] = '?';
    for (; size; size--, at++) to[at] = from[at];
  }
  to[at] = 0;
}
