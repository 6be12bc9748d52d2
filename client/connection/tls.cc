#include "client/connection/tls.h"

#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <filesystem>

#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/base/tls_context.h"
#include "lib/spec/toml.h"
#include "tracerd/client_config.pb.h"

namespace tracerd::inline connection {
namespace {

constexpr uint16_t kDefaultPort = 9470;

StatusOr<RemoteHost> ParseHost(std::string_view text) {
  std::string_view name = text;
  std::optional<uint16_t> port = kDefaultPort;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    name = text.substr(0, colon);
    port = ParseInteger<uint16_t>(text.substr(colon + 1));
  }
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '-' || c == '_' || c == ':';
  };
  if (name.empty() || port.value_or(0) == 0 || !std::all_of(name.begin(), name.end(), allowed)) {
    return Invalid("'{}' is not HOST or HOST:PORT", Printable(text));
  }
  return RemoteHost{std::string(text), Lowercase(name), *port};
}

Status AddHost(std::string_view text, std::vector<RemoteHost>& hosts) {
  ASSIGN_OR_RETURN(RemoteHost host, ParseHost(text));
  // A host that is named twice would be counted twice.
  if (std::ranges::count(hosts, host.address(), &RemoteHost::address) == 0)
    hosts.push_back(std::move(host));
  return OkStatus();
}

Status AddHostsOfFile(const std::string& path, std::vector<RemoteHost>& hosts) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  // UTF-16 has a zero byte in each character of a host's name.
  if (text.find('\0') != std::string::npos)
    return Invalid("{}: this is UTF-16 or binary; save it as UTF-8", Printable(path));
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::ranges::replace(text, ',', ' ');
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  for (size_t number = 0; const std::string_view line : Lines(text)) {
    const std::string place = fmt::format("{}:{}", Printable(path), ++number);
    for (const std::string_view word : Words(line.substr(0, line.find('#'))))
      RETURN_IF_ERROR(WithContext(AddHost(word, hosts), place));
  }
  return OkStatus();
}

std::string ClientConfigPath() {
  if (const char* path = getenv("TRACERCTL_CONFIG")) return path;
  const char* config_home = getenv("XDG_CONFIG_HOME");
  const char* home = getenv("HOME");
  const std::string own = config_home ? config_home : fmt::format("{}/.config", home ? home : "");
  for (const std::string& folder : {own, std::string("/etc")}) {
    std::string path = folder + "/tracerd/tracerctl.toml";
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return "";
}

StatusOr<TlsContext> MakeContext(const TlsFiles& tls) {
  auto [fault, context] = LoadTls(TLS_client_method(), {tls.cert, tls.key, tls.ca});
  if (fault == LoadedTls::kNoFault) return std::move(context);
  if (fault == LoadedTls::kKey) {
    return Failed("{} is not the PEM key of {}, or has a passphrase", tls.key, tls.cert);
  }
  return Failed("{} is not a PEM certificate", fault == LoadedTls::kCa ? tls.ca : tls.cert);
}

StatusOr<Fd> ConnectTcp(const RemoteHost& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(host.name.c_str(), std::to_string(host.port).c_str(), &hints, &found)) {
    return NotFound("cannot find the host {}: {}", host.name, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(found, freeaddrinfo);
  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    Fd fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval patience{.tv_sec = 3};
    setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    if (connect(fd.get(), address->ai_addr, address->ai_addrlen) == 0) return fd;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  return Failed("cannot connect to {}: {}; is [remote] set in that daemon's config?",
                host.address(), std::generic_category().message(error));
}

}  // namespace

StatusOr<std::vector<RemoteHost>> RemoteHosts(const Arguments& arguments) {
  std::vector<RemoteHost> hosts;
  for (const std::string& item : arguments.List("host")) {
    RETURN_IF_ERROR(item.starts_with('@') ? AddHostsOfFile(item.substr(1), hosts)
                                          : WithContext(AddHost(item, hosts), "--host"));
  }
  if (hosts.empty()) return Invalid("--host names no host");
  return hosts;
}

StatusOr<TlsFiles> LoadTlsFiles(const Arguments& arguments) {
  config::Client config;
  const std::filesystem::path config_path = ClientConfigPath();
  if (!config_path.empty()) RETURN_IF_ERROR(LoadToml(config_path, config).status());
  const auto path = [&](std::string_view option, const std::string& configured) {
    return arguments.Text(
        option, configured.empty() ? "" : (config_path.parent_path() / configured).string());
  };
  TlsFiles tls{path("tls-ca", config.tls_ca()), path("tls-cert", config.tls_cert()),
               path("tls-key", config.tls_key())};
  if (tls.ca.empty() || tls.cert.empty() || tls.key.empty()) {
    return Invalid(
        "a remote daemon accepts only mutual TLS, so --host needs a client certificate: give "
        "--tls-ca, "
        "--tls-cert and --tls-key, or set them in ~/.config/tracerd/tracerctl.toml");
  }
  ASSIGN_OR_RETURN(tls.ca_pem, ReadFile(tls.ca));
  ASSIGN_OR_RETURN(tls.cert_pem, ReadFile(tls.cert));
  ASSIGN_OR_RETURN(tls.key_pem, ReadFile(tls.key));
  RETURN_IF_ERROR(MakeContext(tls).status());
  return tls;
}

Status ExplainFailedConnection(const RemoteHost& host, const TlsFiles& tls) {
  ASSIGN_OR_RETURN(const TlsContext context, MakeContext(tls));
  ASSIGN_OR_RETURN(const Fd socket, ConnectTcp(host));
  const std::unique_ptr<SSL, decltype(&SSL_free)> session(SSL_new(context.get()), SSL_free);
  SSL_set_fd(session.get(), socket.get());
  SSL_set1_host(session.get(), host.name.c_str());
  constexpr unsigned char kHttp2[] = {2, 'h', '2'};
  SSL_set_alpn_protos(session.get(), kHttp2, sizeof(kHttp2));
  const bool shook_hands = SSL_connect(session.get()) == 1;
  if (const auto verdict = SSL_get_verify_result(session.get()); verdict != X509_V_OK) {
    return Denied(
        "the daemon's certificate is not trusted: {}; check --tls-ca, and the names in that "
        "certificate",
        X509_verify_cert_error_string(verdict));
  }
  if (!shook_hands && SSL_get0_peer_certificate(session.get()) == nullptr) {
    return Failed("{} does not answer with TLS; is it tracerd's port?", host.address());
  }
  // In TLS 1.3 a server refuses a client's certificate only after the handshake.
  if (char byte = 0; shook_hands && SSL_read(session.get(), &byte, 1) == 1) {
    return Failed("the connection failed, but works now; try again");
  }
  const X509* own = SSL_CTX_get0_certificate(context.get());
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) {
    return Denied("the daemon refused your certificate: {} has expired; get a new one", tls.cert);
  }
  if (X509_cmp_current_time(X509_get0_notBefore(own)) > 0) {
    return Denied("the daemon refused your certificate: {} is not valid yet; check the clocks",
                  tls.cert);
  }
  return Denied(
      "the daemon refused your certificate: {} is not a client certificate from the authority that "
      "it trusts",
      tls.cert);
}

}  // namespace tracerd::inline connection
