// The layout of an event's records, from its format file in tracefs.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline tracefmt {

template <typename Integer>
Integer LoadUnaligned(const char* bytes) {
  Integer value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

struct EventField {
  enum Layout {
    kInteger,
    // `size` bytes in place: an array or a struct.
    kArray,
    // From `offset` to the end of the record.
    kTail,
    // A 32-bit word with a length and an offset. The offset counts from the start of the record
    // (kDataLoc), or from the end of the word (kRelLoc).
    kDataLoc,
    kRelLoc,
  };
  std::string name;
  // The declaration without the name, such as "char[16]" or "__data_loc char[]".
  std::string c_type;
  Layout layout = kInteger;
  uint32_t offset = 0;
  uint32_t size = 8;
  bool is_signed = false;
  bool is_pointer = false;
  // The elements of an array, or what a pointer points to, are plain chars.
  bool is_text = false;
  uint32_t element_size = 0;

  // The record must hold the field: see EventFormat::fixed_size. Signed values are sign-extended.
  uint64_t Integer(const char* record) const {
    const char* at = record + offset;
    if (size == 8) return LoadUnaligned<uint64_t>(at);
    if (size == 4)
      return is_signed ? int64_t{LoadUnaligned<int32_t>(at)} : LoadUnaligned<uint32_t>(at);
    if (size == 2) return is_signed ? LoadUnaligned<int16_t>(at) : LoadUnaligned<uint16_t>(at);
    return is_signed ? LoadUnaligned<int8_t>(at) : LoadUnaligned<uint8_t>(at);
  }
  // The bytes of a field that is not kInteger. Text is cut at its NUL, and the result never extends
  // beyond the record.
  std::string_view Bytes(std::string_view record) const;
};

struct EventFormat {
  // The event's name, without its subsystem.
  std::string name;
  uint32_t id = 0;
  // The fields that start every record, such as common_pid. `fields` are the event's own.
  std::vector<EventField> common_fields;
  std::vector<EventField> fields;
  // The least size of a record that holds every field.
  uint32_t fixed_size = 0;
  // What follows "print fmt: ".
  std::string print_format;
  // The whole file.
  std::string text;

  // Null if there is none.
  const EventField* Find(std::string_view field_name) const;
};

StatusOr<EventFormat> ParseEventFormat(std::string_view text);

// One "field:...; offset:...; size:...;" line, as in format files and in events/header_page.
StatusOr<EventField> ParseEventField(std::string_view line);

// Every record, in every kernel, starts with a struct trace_entry, which these functions read.
inline constexpr size_t kRecordHeaderSize = 8;
inline uint16_t RecordType(const char* record) { return LoadUnaligned<uint16_t>(record); }
inline uint8_t RecordFlags(const char* record) { return LoadUnaligned<uint8_t>(record + 2); }
inline uint8_t RecordPreemptCount(const char* record) { return LoadUnaligned<uint8_t>(record + 3); }
inline uint32_t RecordTid(const char* record) { return LoadUnaligned<uint32_t>(record + 4); }

}  // namespace tracerd::inline tracefmt
