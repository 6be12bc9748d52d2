// A connection to one daemon. It keeps gRPC's slow headers out of the verbs.
#pragma once

#include <google/protobuf/message.h>

#include <memory>
#include <string>
#include <vector>

#include "client/cli/arguments.h"

namespace tracerd::inline connection {

// A server stream in progress.
class StreamCall {
 public:
  virtual ~StreamCall() = default;
  // Waits for the next serialised message. False at the end.
  virtual bool Read(std::string& message) = 0;
  // The call's final status. Call it once, after Read has returned false.
  virtual Status Finish() = 0;
  // Safe from any thread.
  virtual void Cancel() = 0;
};

class Connection {
 public:
  virtual ~Connection() = default;

  // `method` is an RPC of tracerd.v1.Tracer, such as "List".
  virtual Status Call(std::string_view method, const google::protobuf::Message& request,
                      google::protobuf::Message& response) = 0;
  virtual std::unique_ptr<StreamCall> Stream(std::string_view method,
                                             const google::protobuf::Message& request) = 0;
  // As the user named it with --host; empty for the local daemon.
  virtual const std::string& host() const = 0;
};

// --socket, --host and the TLS options, which every verb takes, before or after its name.
std::vector<Option> ConnectionOptions();

// One for each host. Root gets a private daemon if there is none and no socket was named.
StatusOr<std::vector<std::unique_ptr<Connection>>> ConnectAll(const Arguments& arguments);
// For a verb that takes one host only.
StatusOr<std::unique_ptr<Connection>> Connect(const Arguments& arguments);

}  // namespace tracerd::inline connection
