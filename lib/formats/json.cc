#include "lib/formats/json.h"

#include <charconv>
#include <cmath>

#include "lib/base/text.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline formats {
namespace {

constexpr size_t kLongestNumber = 32;
constexpr uint32_t kRawByteBase = 0xef00;

char* WriteEscape(char* at, uint32_t point) {
  *at++ = '\\';
  *at++ = 'u';
  for (int shift = 12; shift >= 0; shift -= 4) *at++ = "0123456789abcdef"[point >> shift & 15];
  return at;
}

// U+EF80..U+EFFF, which stand for raw bytes.
bool IsReserved(std::string_view text) {
  return text.starts_with("\xee\xbe") || text.starts_with("\xee\xbf");
}

template <typename... Value>
void AppendNumber(Output& out, Value... value) {
  char* at = out.Reserve(kLongestNumber);
  out.Commit(std::to_chars(at, at + kLongestNumber, value...).ptr);
}

}  // namespace

void AppendJsonString(Output& out, std::string_view bytes) {
  char* at = out.Reserve(bytes.size() * 6 + 2);
  *at++ = '"';
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto c = static_cast<unsigned char>(bytes[i]);
    if (c >= 0x80) {
      const size_t length = Utf8Length(bytes.substr(i));
      if (length == 0 || IsReserved(bytes.substr(i))) {
        at = WriteEscape(at, kRawByteBase + c);
      } else if (c == 0xc2 && static_cast<uint8_t>(bytes[i + 1]) < 0xa0) {
        // U+0080..U+009F, which a terminal obeys as it does the controls below a space.
        at = WriteEscape(at, static_cast<uint8_t>(bytes[++i]));
      } else {
        at = std::copy_n(&bytes[i], length, at);
        i += length - 1;
      }
    } else if (c == '"' || c == '\\' || c == '\n') {
      *at++ = '\\';
      *at++ = c == '\n' ? 'n' : static_cast<char>(c);
    } else if (c < 0x20 || c == 0x7f || c == '<' || c == '>' || c == '&') {
      at = WriteEscape(at, c);
    } else {
      *at++ = static_cast<char>(c);
    }
  }
  *at++ = '"';
  out.Commit(at);
}

void JsonWriter::Separate() {
  if (std::exchange(needs_comma_, true)) out_.Append(',');
}

JsonWriter& JsonWriter::Open(char bracket) {
  Separate();
  out_.Append(bracket);
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::Close(char bracket) {
  out_.Append(bracket);
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::BeginLine(std::string_view type, std::string_view host) {
  BeginObject().Key("type").String(type);
  return host.empty() ? *this : Key("host").String(host);
}

void JsonWriter::EndLine() {
  out_.Append("}\n");
  needs_comma_ = false;
}

JsonWriter& JsonWriter::Key(std::string_view key) {
  String(key);
  out_.Append(':');
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::String(std::string_view bytes) {
  Separate();
  AppendJsonString(out_, bytes);
  return *this;
}

JsonWriter& JsonWriter::Number(uint64_t value) {
  Separate();
  AppendNumber(out_, value);
  return *this;
}

JsonWriter& JsonWriter::Signed(int64_t value) {
  Separate();
  AppendNumber(out_, value);
  return *this;
}

JsonWriter& JsonWriter::Real(double value) {
  if (!std::isfinite(value)) return Null();
  Separate();
  AppendNumber(out_, value);
  return *this;
}

JsonWriter& JsonWriter::Address(uint64_t value) {
  Raw("\"0x");
  AppendNumber(out_, value, 16);
  out_.Append('"');
  return *this;
}

JsonWriter& JsonWriter::Raw(std::string_view json) {
  Separate();
  out_.Append(json);
  return *this;
}

JsonWriter& JsonWriter::Stack(const Segment& segment, uint64_t stack_id) {
  BeginArray();
  for (const uint32_t id : segment.stack(stack_id).frames()) {
    const v1::Frame& frame = segment.frame(id);
    const v1::Module& module = segment.module(frame.module());
    const bool is_managed = module.kind() == v1::Module::MANAGED;
    const int depth = std::max(frame.locations_size(), 1);
    for (int i = 0; i < depth; ++i) {
      const v1::Location& location =
          frame.locations().empty() ? v1::Location::default_instance() : frame.locations(i);
      const bool inlined = i + 1 < depth;
      BeginObject().Key("function");
      inlined ? String(segment.text(location.function())) : String(FrameName(segment, frame));
      Key("module").String(module.path());
      if (frame.unnamed() != v1::Frame::HIDDEN && !is_managed) {
        Key("address").Address(frame.address());
      }
      if (location.raw_name() != 0) Key("symbol").String(segment.text(location.raw_name()));
      if (location.file() != 0) Key("file").String(segment.text(location.file()));
      if (location.line() != 0) Key("line").Number(location.line());
      if (is_managed) Key("runtime").String(module.runtime());
      if (inlined) Key("inlined").Bool(true);
      if (frame.unnamed() != v1::Frame::NAMED) {
        Key("unnamed").String(Lowercase(v1::Frame::Unnamed_Name(frame.unnamed())));
      }
      EndObject();
    }
  }
  return EndArray();
}

}  // namespace tracerd::inline formats
