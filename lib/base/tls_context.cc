#include "lib/base/tls_context.h"

namespace tracerd::inline base {

LoadedTls LoadTls(const SSL_METHOD* method, const TlsPaths& paths) {
  TlsContext owner(SSL_CTX_new(method), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  // Else OpenSSL would ask for a passphrase on the terminal, and wait.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  if (SSL_CTX_use_certificate_chain_file(context, paths.cert.c_str()) != 1) {
    return {LoadedTls::kCert};
  }
  // A key of another algorithm than the certificate's loads without complaint.
  if (SSL_CTX_use_PrivateKey_file(context, paths.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return {LoadedTls::kKey};
  }
  if (!paths.ca.empty()) {
    if (SSL_CTX_load_verify_locations(context, paths.ca.c_str(), nullptr) != 1) {
      return {LoadedTls::kCa};
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return {.context = std::move(owner)};
}

}  // namespace tracerd::inline base
