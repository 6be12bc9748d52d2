// The JSON encoder. Its output is always valid UTF-8. A byte that is not part of valid UTF-8
// becomes the private-use character U+EF00 + byte, and so does each byte of a real character in
// U+EF80..U+EFFF, so the original bytes can always be recovered.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/output.h"
#include "lib/stream/segment.h"

namespace tracerd::inline formats {

// With quotes. It also escapes <, > and &, so that it is safe inside an HTML script element.
void AppendJsonString(Output& out, std::string_view bytes);

// Writes one value, and puts in the commas:
//
//   JsonWriter json(out);
//   json.BeginLine("counter", stream).Key("value").Number(12).EndLine();
class JsonWriter {
 public:
  explicit JsonWriter(Output& out) : out_(out) {}

  // Opens an object with its "type", and with "host" if there are several, so that it has a name.
  JsonWriter& BeginLine(std::string_view type, std::string_view host = "");
  JsonWriter& BeginLine(std::string_view type, const StreamInfo& stream) {
    return BeginLine(type, stream.host);
  }
  void EndLine();

  JsonWriter& BeginObject() { return Open('{'); }
  JsonWriter& EndObject() { return Close('}'); }
  JsonWriter& BeginArray() { return Open('['); }
  JsonWriter& EndArray() { return Close(']'); }

  JsonWriter& Key(std::string_view key);
  JsonWriter& String(std::string_view bytes);
  JsonWriter& Number(uint64_t value);
  JsonWriter& NumberIf(bool known, uint64_t value) { return known ? Number(value) : Null(); }
  JsonWriter& Signed(int64_t value);
  // null if it is not finite.
  JsonWriter& Real(double value);
  // "0x…"
  JsonWriter& Address(uint64_t value);
  JsonWriter& Bool(bool value) { return Raw(value ? "true" : "false"); }
  JsonWriter& Null() { return Raw("null"); }
  // Text that is JSON already.
  JsonWriter& Raw(std::string_view json);

  // An array of {function, module, address, file, line, inlined}, leaf first.
  JsonWriter& Stack(const Segment& segment, uint64_t stack_id);

 private:
  JsonWriter& Open(char bracket);
  JsonWriter& Close(char bracket);
  void Separate();

  Output& out_;
  bool needs_comma_ = false;
};

}  // namespace tracerd::inline formats
