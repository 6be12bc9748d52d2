// Daemons that listen on loopback, and the certificates to reach them with.
#pragma once

#include "tests/support/sessions.h"

namespace tracerd::rig {

inline constexpr char kHttp[] = "[http]\nlisten = '127.0.0.1:0'\n";

// An authority, made by the script that the docs give.
class Authority {
 public:
  // Signs NAME.pem; with negative `days` it has expired. The daemons' name is 127.0.0.1.
  void Sign(const std::string& name, int days = 1) const;
  std::string Path(const std::string& file) const { return folder_.Path(file); }

  // The keys cert, key and ca, for [remote] or [http].
  std::string ServerKeys() const;
  // Signs the daemon and "admin", and gives a [remote] table on loopback with scope host for them.
  std::string AdmitAdmin() const;
  // --tls-cert and --tls-key.
  Args ClientOptions(const std::string& name) const;

 private:
  TempDir folder_;
};

// "127.0.0.1:PORT", from the log of a daemon that was given port 0. `what` is "TLS" or "HTTP".
std::string AddressOf(Daemon& daemon, const std::string& what);

}  // namespace tracerd::rig
