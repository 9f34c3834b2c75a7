#include "io/remote/url.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

static stk_bytes span(const char *start, const char *end) {
  return (stk_bytes){(const unsigned char *)start, (size_t)(end - start)};
}

stk_url stk_url_split(const char *url) {
  const char *colon = url + strcspn(url, ":/");
  const char *user = strncmp(colon, "://", 3) == 0 ? colon + 3 : url;
  const char *rest = user + strcspn(user, "/?#");
  const char *at = memrchr(user, '@', (size_t)(rest - user));
  const char *host = at ? at + 1 : user;
  const char *port = host + strcspn(host, *host == '[' ? "]/?#" : ":/?#");
  return (stk_url){span(url, user), span(user, host), span(host, rest),
                   span(host + (*host == '['), port), rest};
}

static bool are_alike(stk_bytes a, stk_bytes b) {
  return a.size == b.size && strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0;
}

bool stk_url_has_scheme(stk_url url, const char *scheme) {
  return are_alike(url.scheme, stk_bytes_of(scheme));
}

static bool parse_address(stk_url url, int family, struct in6_addr *out) {
  char host[INET6_ADDRSTRLEN + 1];
  snprintf(host, sizeof host, "%.*s", (int)url.host.size, url.host.data);
  return inet_pton(family, host, out) == 1;
}

bool stk_url_host_is_address(stk_url url) {
  struct in6_addr address;
  return parse_address(url, AF_INET, &address) || parse_address(url, AF_INET6, &address);
}

bool stk_url_is_loopback(stk_url url) {
  struct in6_addr address;
  if (parse_address(url, AF_INET, &address)) return address.s6_addr[0] == 127;
  if (parse_address(url, AF_INET6, &address)) return IN6_IS_ADDR_LOOPBACK(&address);
  return are_alike(url.host, stk_bytes_of("localhost"));
}

void stk_url_add_endpoint(stk_text *url, const char *scheme, const char *endpoint) {
  int size = (int)strlen(endpoint);
  while (size && endpoint[size - 1] == '/') size--;
  stk_text_add(url, "%s%.*s", stk_url_split(endpoint).scheme.size ? "" : scheme, size, endpoint);
}

void stk_url_add_private_endpoint(stk_text *url, const char *endpoint) {
  bool is_local = stk_url_is_loopback(stk_url_split(endpoint));
  stk_url_add_endpoint(url, is_local ? "http://" : "https://", endpoint);
}

void stk_url_add_loose(stk_text *url, const char *text) {
  stk_text_add_encoded(url, "", text, "!#$%&'()*+,/:;=?@[]");
}

void stk_url_redirect(stk_text *url, const char *location) {
  stk_url from = stk_url_split(stk_text_of(url)), to = stk_url_split(location);
  stk_text next = {.failed = url->failed};
  stk_text_append(&next, to.scheme.data, to.scheme.size);
  if (are_alike(from.scheme, to.scheme) && are_alike(from.authority, to.authority))
    stk_text_append(&next, from.user.data, from.user.size);
  stk_url_add_loose(&next, (const char *)to.authority.data);
  stk_text_free(url);
  *url = next;
}
