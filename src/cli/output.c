/* Printing text that came from users and their files, so that it stays text. */
#include <string.h>

#include "base/util.h"
#include "cli/cli.h"

stk_bytes cli_bytes_of(const char *text) {
  return (stk_bytes){(const unsigned char *)text, strlen(text)};
}

/* The bytes of the character at `at`, or 0 if they are not UTF-8. */
static size_t decode(stk_bytes text, size_t at, uint32_t *code) {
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

static bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029;
}

bool cli_is_utf8(stk_bytes text) {
  uint32_t code = 0;
  for (size_t at = 0, size = 0; at < text.size; at += size)
    if (!(size = decode(text, at, &code))) return false;
  return true;
}

void cli_print_json_text(FILE *to, stk_bytes text) {
  fputc('"', to);
  for (size_t at = 0; at < text.size;) {
    uint32_t code = 0;
    size_t size = decode(text, at, &code);
    if (!size)
      fputs("\\ufffd", to);
    else if (code == '"' || code == '\\' || code == '\n')
      fprintf(to, "\\%c", code == '\n' ? 'n' : (int)code);
    else if (is_control(code))
      fprintf(to, "\\u%04x", code);
    else
      fwrite(text.data + at, 1, size, to);
    at += size ? size : 1;
  }
  fputc('"', to);
}

void cli_print_text(FILE *to, stk_bytes text) {
  for (size_t at = 0; at < text.size;) {
    uint32_t code = 0;
    size_t size = decode(text, at, &code);
    if (size && !is_control(code))
      at += fwrite(text.data + at, 1, size, to) ? size : text.size;
    else
      fprintf(to, "\\x%02x", text.data[at++]);
  }
}

int cli_report(stk_status status) {
  if (!status) return CLI_SUCCESS;
  fflush(stdout);
  fputs("stoker: ", stderr);
  cli_print_text(stderr, cli_bytes_of(stk_status_message(status)));
  fputc('\n', stderr);
  stk_status_free(status);
  return CLI_FAILURE;
}

cli_size_text cli_format_size(double bytes) {
  static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  size_t unit = 0;
  for (; bytes >= 999.95 && unit + 1 < STK_COUNT_OF(units); unit++) bytes /= 1000;
  cli_size_text size;
  snprintf(size.text, sizeof size.text, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
  return size;
}
