/* Printing text that came from users and their files, so that it stays text. */
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

bool cli_is_utf8(stk_bytes text) {
  uint32_t code = 0;
  for (size_t at = 0, size = 0; at < text.size; at += size)
    if (!(size = stk_decode_utf8(text, at, &code))) return false;
  return true;
}

void cli_print_text(FILE *to, stk_bytes text) {
  for (size_t at = 0; at < text.size;) {
    uint32_t code = 0;
    size_t size = stk_decode_utf8(text, at, &code);
    if (size && !stk_is_control(code))
      at += fwrite(text.data + at, 1, size, to) ? size : text.size;
    else
      fprintf(to, "\\x%02x", text.data[at++]);
  }
}

int cli_report(stk_status status) {
  if (!status) return CLI_SUCCESS;
  fflush(stdout);
  fputs("stoker: ", stderr);
  cli_print_text(stderr, stk_bytes_of(stk_status_message(status)));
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
