// libmicrohttpd and GnuTLS, loaded on first use. Linked, they would cost 3 MB in every daemon and
// client, and most serve no HTTP.
#pragma once

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <microhttpd.h>

#include "lib/base/status.h"

#define TRACERD_HTTP_FUNCTIONS(X)           \
  X(MHD_add_connection);                    \
  X(MHD_add_response_header);               \
  X(MHD_create_response_from_buffer);       \
  X(MHD_destroy_response);                  \
  X(MHD_get_connection_info);               \
  X(MHD_get_connection_values);             \
  X(MHD_lookup_connection_value);           \
  X(MHD_queue_response);                    \
  X(MHD_run_wait);                          \
  X(MHD_start_daemon);                      \
  X(MHD_stop_daemon);                       \
  X(gnutls_certificate_get_peers);          \
  X(gnutls_certificate_server_set_request); \
  X(gnutls_memcmp);                         \
  X(gnutls_session_get_verify_cert_status); \
  X(gnutls_session_set_verify_cert2);       \
  X(gnutls_x509_crt_deinit);                \
  X(gnutls_x509_crt_get_dn_by_oid);         \
  X(gnutls_x509_crt_get_subject_alt_name);  \
  X(gnutls_x509_crt_import);                \
  X(gnutls_x509_crt_init);

namespace tracerd::inline http {

struct HttpLibrary {
  // The functions may be called only if this is OK. No server starts otherwise.
  Status status;

#define TRACERD_DECLARE(function) decltype(::function)* function = nullptr
  TRACERD_HTTP_FUNCTIONS(TRACERD_DECLARE)
#undef TRACERD_DECLARE
};

const HttpLibrary& Http();

}  // namespace tracerd::inline http
