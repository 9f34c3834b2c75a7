/* Taking URLs apart, and putting them together. */
#ifndef STK_IO_REMOTE_URL_H
#define STK_IO_REMOTE_URL_H

#include "base/bytes.h"
#include "io/remote/text.h"

/* Borrowed from the URL. What it lacks is empty. */
typedef struct {
  stk_bytes scheme;    /* with its :// */
  stk_bytes user;      /* with its password and its @ */
  stk_bytes authority; /* the host and the port */
  stk_bytes host;
  const char *rest;
} stk_url;

stk_url stk_url_split(const char *url);

bool stk_url_has_scheme(stk_url url, const char *scheme);
bool stk_url_is_loopback(stk_url url);
bool stk_url_host_is_address(stk_url url);

/* Adds an endpoint without its last slash, and after `scheme` if it names none. */
void stk_url_add_endpoint(stk_text *url, const char *scheme, const char *endpoint);

/* For an endpoint that is sent credentials: a bare host means HTTPS, unless it is this machine. */
void stk_url_add_private_endpoint(stk_text *url, const char *endpoint);

/* Adds a URL as a user or a server wrote it, encoding what cannot stand in one. */
void stk_url_add_loose(stk_text *url, const char *text);

/* Replaces `url` with where it was redirected. Its password goes along only to its own origin. */
void stk_url_redirect(stk_text *url, const char *location);

#endif
