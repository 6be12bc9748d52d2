#include "lib/http/http_exchange.h"

#include <poll.h>

#include <memory>

#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/http/http_library.h"
#include "lib/http/loopback.h"

namespace tracerd::inline http {
namespace {

// All that the library may hold for a connection, and so the limit on a request's headers.
constexpr size_t kMaxConnectionBytes = 16 * kKiB;
constexpr char kTlsVersions[] = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";

unsigned HttpStatusOf(const Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return MHD_HTTP_OK;
    case absl::StatusCode::kInvalidArgument:
      return MHD_HTTP_BAD_REQUEST;
    case absl::StatusCode::kUnauthenticated:
      return MHD_HTTP_UNAUTHORIZED;
    case absl::StatusCode::kPermissionDenied:
      return MHD_HTTP_FORBIDDEN;
    case absl::StatusCode::kNotFound:
      return MHD_HTTP_NOT_FOUND;
    case absl::StatusCode::kUnimplemented:
      return MHD_HTTP_NOT_IMPLEMENTED;
    default:
      return MHD_HTTP_SERVICE_UNAVAILABLE;
  }
}

gnutls_session_t TlsOf(MHD_Connection* connection) {
  const auto* info = Http().MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
  return info == nullptr ? nullptr : static_cast<gnutls_session_t>(info->tls_session);
}

// The library by itself only asks for a certificate, and accepts any or none.
void RequireClientCertificate(gnutls_session_t session) {
  static unsigned char for_clients[] = GNUTLS_KP_TLS_WWW_CLIENT;
  static gnutls_typed_vdata_st purpose{GNUTLS_DT_KEY_PURPOSE_OID, for_clients, 0};
  Http().gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
  Http().gnutls_session_set_verify_cert2(session, &purpose, 1, 0);
}

std::vector<std::string> NamesIn(gnutls_x509_crt_t certificate) {
  std::vector<std::string> names;
  char name[1024];
  size_t size = 0;
  bool has_alternatives = false;
  for (unsigned i = 0;; ++i) {
    size = sizeof(name);
    const int kind =
        Http().gnutls_x509_crt_get_subject_alt_name(certificate, i, name, &size, nullptr);
    if (kind < 0 && kind != GNUTLS_E_SHORT_MEMORY_BUFFER) break;
    has_alternatives = true;
    if (kind == GNUTLS_SAN_DNSNAME || kind == GNUTLS_SAN_URI || kind == GNUTLS_SAN_RFC822NAME) {
      names.emplace_back(name, size);
    } else if (char text[INET6_ADDRSTRLEN];
               kind == GNUTLS_SAN_IPADDRESS &&
               inet_ntop(size == sizeof(in_addr) ? AF_INET : AF_INET6, name, text, sizeof(text))) {
      names.emplace_back(text);
    }
  }
  size = sizeof(name);
  if (!has_alternatives && Http().gnutls_x509_crt_get_dn_by_oid(
                               certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &size) == 0) {
    names.emplace_back(name, size);
  }
  return names;
}

std::vector<std::string> VerifiedNames(gnutls_session_t session) {
  unsigned count = 0;
  const gnutls_datum_t* chain = Http().gnutls_certificate_get_peers(session, &count);
  gnutls_x509_crt_t leaf = nullptr;
  if (count == 0 || Http().gnutls_session_get_verify_cert_status(session) != 0 ||
      Http().gnutls_x509_crt_init(&leaf) != 0) {
    return {};
  }
  std::vector<std::string> names;
  if (Http().gnutls_x509_crt_import(leaf, chain, GNUTLS_X509_FMT_DER) == 0) names = NamesIn(leaf);
  Http().gnutls_x509_crt_deinit(leaf);
  return names;
}

// Each connection has an instance of the library to itself, run by the connection's thread. One
// for the whole listener would keep its first authority for good, and has no deadline for a
// request, only for silence.
class Exchange {
 public:
  Exchange(int connection, const TlsPaths& tls, const HttpHandler& handler)
      : connection_(connection), tls_(tls), handler_(handler) {}

  Status Run() {
    ASSIGN_OR_RETURN(const Library library, StartLibrary());
    ASSIGN_OR_RETURN(const SocketAddress peer, SocketAddress::OfPeer(connection_));
    // The library closes what it is given.
    ASSIGN_OR_RETURN(Fd copy, Duplicate(connection_));
    if (Http().MHD_add_connection(library.get(), copy.Release(), peer.get(), peer.size) !=
        MHD_YES) {
      return ErrnoError(errno, "cannot serve HTTP");
    }
    while (!closed_ && NowNs() < deadline_ns_ &&
           Http().MHD_run_wait(library.get(), TimeoutMs(deadline_ns_)) == MHD_YES) {
    }
    return OkStatus();
  }

 private:
  using Library = std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)>;

  StatusOr<Library> StartLibrary() {
    // With epoll, since select cannot wait for an fd past 1,023.
    unsigned flags = MHD_USE_NO_LISTEN_SOCKET | MHD_USE_EPOLL;
    std::vector<MHD_OptionItem> options;
    if (!tls_.cert.empty()) {
      flags |= MHD_USE_TLS;
      ASSIGN_OR_RETURN(cert_, ReadFile(tls_.cert));
      ASSIGN_OR_RETURN(key_, ReadFile(tls_.key));
      options = {{MHD_OPTION_HTTPS_MEM_CERT, 0, cert_.data()},
                 {MHD_OPTION_HTTPS_MEM_KEY, 0, key_.data()},
                 {MHD_OPTION_HTTPS_PRIORITIES, 0, const_cast<char*>(kTlsVersions)}};
    }
    if (!tls_.ca.empty()) {
      ASSIGN_OR_RETURN(ca_, ReadFile(tls_.ca));
      options.push_back({MHD_OPTION_HTTPS_MEM_TRUST, 0, ca_.data()});
    }
    options.push_back({MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxConnectionBytes, nullptr});
    options.push_back({MHD_OPTION_END, 0, nullptr});
    Library library(
        Http().MHD_start_daemon(flags, 0, nullptr, nullptr, OnRequest, this, MHD_OPTION_ARRAY,
                                options.data(), MHD_OPTION_NOTIFY_CONNECTION, OnConnection, this,
                                MHD_OPTION_END),
        Http().MHD_stop_daemon);
    if (library) return library;
    if (tls_.cert.empty() || errno == EMFILE) return ErrnoError(errno, "cannot serve HTTP");
    return Failed("http.cert, key or ca is no longer usable; `tracerd --check-config` says why");
  }

  static void OnConnection(void* self, MHD_Connection* connection, void** /*state*/,
                           MHD_ConnectionNotificationCode change) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
      exchange.closed_ = true;
    } else if (!exchange.tls_.ca.empty()) {
      RequireClientCertificate(TlsOf(connection));
    }
  }

  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* /*upload*/,
                              size_t* /*upload_size*/, void** /*state*/) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    if (method != std::string_view(MHD_HTTP_METHOD_GET)) {
      return exchange.Respond(connection, Unsupported("only GET is served"));
    }
    return exchange.Respond(connection, exchange.handler_(exchange.RequestOf(connection, path)));
  }

  HttpRequest RequestOf(MHD_Connection* connection, const char* path) const {
    HttpRequest request{.connection = connection_, .path = path};
    const auto header = [connection](const char* name) {
      return Http().MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    };
    if (const char* host = header(MHD_HTTP_HEADER_HOST)) request.host = host;
    if (const char* origin = header("Origin")) request.origin = origin;
    if (const char* value = header(MHD_HTTP_HEADER_AUTHORIZATION)) request.authorization = value;
    const auto add = [](void* to, MHD_ValueKind /*kind*/, const char* key, const char* value) {
      static_cast<HttpRequest*>(to)->query[key] = value == nullptr ? "" : value;
      return MHD_YES;
    };
    Http().MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add, &request);
    if (!tls_.ca.empty()) request.certificate_names = VerifiedNames(TlsOf(connection));
    return request;
  }

  MHD_Result Respond(MHD_Connection* connection, StatusOr<HttpResponse> answer) {
    const unsigned status = HttpStatusOf(answer.status());
    response_ = answer.ok() ? *std::move(answer)
                            : HttpResponse{"text/plain; charset=utf-8",
                                           Printable(MessageOf(answer.status())) + "\n"};
    MHD_Response* response = Http().MHD_create_response_from_buffer(
        response_.body.size(), response_.body.data(), MHD_RESPMEM_PERSISTENT);
    if (response == nullptr) return MHD_NO;
    Http().MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                   response_.content_type.c_str());
    Http().MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    Http().MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response_.headers) {
      Http().MHD_add_response_header(response, name.c_str(), value.c_str());
    }
    if (status == MHD_HTTP_UNAUTHORIZED) {
      Http().MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    }
    const MHD_Result queued = Http().MHD_queue_response(connection, status, response);
    Http().MHD_destroy_response(response);
    deadline_ns_ = NowNs() + response_.patience_ns;
    return queued;
  }

  const int connection_;
  const TlsPaths& tls_;
  const HttpHandler& handler_;
  // The library points into these.
  std::string cert_;
  std::string key_;
  std::string ca_;
  HttpResponse response_;
  uint64_t deadline_ns_ = NowNs() + kHttpPatienceNs;
  bool closed_ = false;
};

}  // namespace

bool HttpRequest::WaitUntil(uint64_t deadline_ns) const {
  pollfd gone{.fd = connection, .events = POLLRDHUP};
  return poll(&gone, 1, TimeoutMs(deadline_ns)) == 0;
}

Status ServeHttpExchange(int connection, const TlsPaths& tls, const HttpHandler& handler) {
  return Exchange(connection, tls, handler).Run();
}

}  // namespace tracerd::inline http
