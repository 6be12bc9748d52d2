// A certificate, its key and an authority, loaded into OpenSSL for either end of a connection.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <string>

namespace tracerd::inline base {

using TlsContext = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

struct TlsPaths {
  std::string cert;
  std::string key;
  // If set, the peer must show a certificate signed by this authority.
  std::string ca;
};

// The result of LoadTls. `fault` says only which file is unusable, since each caller words its own
// message.
struct LoadedTls {
  enum Fault { kNoFault, kCert, kKey, kCa };
  Fault fault = kNoFault;
  // Null after a fault.
  TlsContext context{nullptr, SSL_CTX_free};
};

// A key with a passphrase is a fault, as is one that is not the certificate's.
LoadedTls LoadTls(const SSL_METHOD* method, const TlsPaths& paths);

}  // namespace tracerd::inline base
