#include "lib/http/http_library.h"

#include "lib/base/shared_library.h"

namespace tracerd::inline http {
namespace {

HttpLibrary Load() {
  HttpLibrary library;
  // A look-up here also searches the libraries that it links, so it finds the GnuTLS that it uses.
  SharedLibrary shared("libmicrohttpd.so.12");
#define TRACERD_FIND(function) shared.Find(#function, library.function)
  TRACERD_HTTP_FUNCTIONS(TRACERD_FIND)
#undef TRACERD_FIND
  if (!shared.status().ok()) {
    library.status =
        Unsupported("cannot serve HTTP: {}; install libmicrohttpd12", MessageOf(shared.status()));
  }
  return library;
}

}  // namespace

const HttpLibrary& Http() {
  static const HttpLibrary library = Load();
  return library;
}

}  // namespace tracerd::inline http
