#include "lib/binary/line_table.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

constexpr size_t kRowsInStretch = 96;
constexpr uint64_t kMarkOf64Bits = 0xffffffff;

}  // namespace

// Past the end, every read gives 0 or "".
class LineTable::Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  size_t left() const { return rest_.size(); }
  std::string_view Bytes(uint64_t size) {
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }
  uint8_t Byte() { return rest_.empty() ? 0 : Bytes(1).front(); }
  uint64_t Fixed(uint64_t size) {
    uint64_t value = 0;
    Bytes(size).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }
  uint64_t Leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
      const uint8_t byte = Byte();
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      shift += 7;
      if (byte >= 0x80) continue;
      return is_signed && (byte & 0x40) != 0 && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    return value;
  }
  std::string_view Text() {
    const std::string_view text = Bytes(rest_.find('\0'));
    Byte();
    return text;
  }

 private:
  std::string_view rest_;
};

LineTable::LineTable(const Sections& sections, uint64_t offset, std::string_view directory)
    : unit_directory_(directory) {
  Cursor section(sections.lines);
  section.Bytes(offset);
  const uint64_t short_length = section.Fixed(4);
  const size_t offset_size = short_length == kMarkOf64Bits ? 8 : 4;
  Cursor table(section.Bytes(offset_size == 8 ? section.Fixed(8) : short_length));
  const uint64_t version = table.Fixed(2);
  if (version < 2 || version > 5) return;
  // The sizes of an address and of a segment selector.
  if (version == 5) table.Bytes(2);
  Cursor header(table.Bytes(table.Fixed(offset_size)));
  program_ = table.Bytes(table.left());

  instruction_size_ = header.Byte();
  // The operations in a VLIW instruction, from version 4 on, and the first value of is_stmt.
  header.Bytes(version >= 4 ? 2 : 1);
  line_base_ = static_cast<int8_t>(header.Byte());
  line_range_ = header.Byte();
  first_special_opcode_ = header.Byte();
  if (line_range_ == 0 || first_special_opcode_ == 0) return;
  operand_counts_ = header.Bytes(first_special_opcode_ - 1);
  if (version == 5) {
    directories_ = ReadEntries(header, sections, offset_size);
    files_ = ReadEntries(header, sections, offset_size);
  } else {
    ReadOldEntries(header);
  }
  FindStretches();
}

// Before version 5, directory 0 is the unit's own, and there is no file 0.
void LineTable::ReadOldEntries(Cursor& header) {
  directories_.push_back({unit_directory_});
  for (std::string_view name; !(name = header.Text()).empty();) directories_.push_back({name});
  files_.emplace_back();
  for (std::string_view name; !(name = header.Text()).empty();) {
    files_.push_back({name, header.Leb128()});
    // The file's time and size.
    header.Leb128();
    header.Leb128();
  }
}

std::vector<LineTable::Entry> LineTable::ReadEntries(Cursor& header, const Sections& sections,
                                                     size_t offset_size) {
  std::vector<std::pair<uint64_t, uint64_t>> fields(header.Byte());
  for (auto& [content, form] : fields) {
    content = header.Leb128();
    form = header.Leb128();
  }
  const uint64_t count = header.Leb128();
  std::vector<Entry> entries(std::min<uint64_t>(count, header.left()));
  for (Entry& entry : entries) {
    for (const auto& [content, form] : fields) {
      std::string_view text;
      uint64_t number = 0;
      if (form == DW_FORM_string) {
        text = header.Text();
      } else if (form == DW_FORM_line_strp || form == DW_FORM_strp) {
        text = TextAt(form == DW_FORM_strp ? sections.strings : sections.line_strings,
                      header.Fixed(offset_size));
      } else if (form == DW_FORM_udata) {
        number = header.Leb128();
      } else if (form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4) {
        number = header.Fixed(form == DW_FORM_data1 ? 1 : form == DW_FORM_data2 ? 2 : 4);
      } else if (form == DW_FORM_data8 || form == DW_FORM_data16 || form == DW_FORM_block) {
        header.Bytes(form == DW_FORM_data8 ? 8 : form == DW_FORM_data16 ? 16 : header.Leb128());
      } else {
        // Its size is unknown, so nothing after it can be read.
        header.Bytes(header.left());
        return {};
      }
      if (content == DW_LNCT_path) entry.name = text;
      if (content == DW_LNCT_directory_index) entry.directory = number;
    }
  }
  return entries;
}

// Runs the program until it has made `row` the next row. False at the program's end.
bool LineTable::NextRow(Cursor& program, Row& row) const {
  if (row.ends_sequence) row = {};
  const auto advance = [&](uint64_t instructions) {
    row.address += instructions * instruction_size_;
  };
  while (program.left() > 0) {
    const uint8_t opcode = program.Byte();
    if (opcode >= first_special_opcode_) {
      const unsigned step = opcode - first_special_opcode_;
      advance(step / line_range_);
      row.line.number += line_base_ + step % line_range_;
      return true;
    }
    switch (opcode) {
      case 0: {
        Cursor extended(program.Bytes(program.Leb128()));
        const uint8_t operation = extended.Byte();
        if (operation == DW_LNE_set_address) row.address = extended.Fixed(extended.left());
        if (operation != DW_LNE_end_sequence) break;
        row.ends_sequence = true;
        return true;
      }
      case DW_LNS_copy:
        return true;
      case DW_LNS_advance_pc:
        advance(program.Leb128());
        break;
      case DW_LNS_advance_line:
        row.line.number += program.Leb128(/*is_signed=*/true);
        break;
      case DW_LNS_set_file:
        row.line.file = program.Leb128();
        break;
      case DW_LNS_const_add_pc:
        advance((UINT8_MAX - first_special_opcode_) / line_range_);
        break;
      case DW_LNS_fixed_advance_pc:
        row.address += program.Fixed(2);
        break;
      default:
        for (auto left = LoadAt<uint8_t>(operand_counts_, opcode - 1); left > 0; --left) {
          program.Leb128();
        }
    }
  }
  return false;
}

void LineTable::FindStretches() {
  Cursor program(program_);
  Stretch open;
  size_t rows = 0;
  bool is_discarded = false;
  for (Row row; NextRow(program, row);) {
    // A linker leaves code that it discarded at address 0 or 1, or just below.
    if (rows == 0) is_discarded = row.address + 2 <= 3;
    const bool is_full = rows >= kRowsInStretch && row.address > open.end;
    open.end = row.address;
    if ((is_full || row.ends_sequence) && rows > 0 && !is_discarded &&
        open.first.address < open.end) {
      stretches_.push_back(open);
    }
    if (is_full || rows == 0) open = {row, row.address, program_.size() - program.left()};
    rows = row.ends_sequence ? 0 : is_full ? 1 : rows + 1;
  }
  stretches_.shrink_to_fit();
  std::ranges::stable_sort(stretches_, {}, [](const Stretch& one) { return one.first.address; });
}

std::optional<LineTable::Line> LineTable::Find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(stretches_, address, {},
                                              [](const Stretch& one) { return one.first.address; });
  if (after == stretches_.begin() || address >= std::prev(after)->end) return std::nullopt;
  Cursor program(program_.substr(std::prev(after)->offset));
  Row row = std::prev(after)->first;
  Line line = row.line;
  while (NextRow(program, row) && row.address <= address) line = row.line;
  return line;
}

std::string LineTable::PathOf(uint64_t file) const {
  if (file >= files_.size() || files_[file].name.empty()) return "";
  std::string path(files_[file].name);
  const auto put_below = [&path](std::string_view directory) {
    if (!path.starts_with('/') && !directory.empty()) path = std::string(directory) + "/" + path;
  };
  if (const uint64_t index = files_[file].directory; index < directories_.size()) {
    put_below(directories_[index].name);
  }
  if (unit_directory_.starts_with('/')) put_below(unit_directory_);
  if (path.find("./") == std::string::npos) return path;
  return std::filesystem::path(path).lexically_normal().string();
}

size_t LineTable::memory_bytes() const {
  return (directories_.size() + files_.size()) * sizeof(Entry) +
         stretches_.size() * sizeof(Stretch);
}

}  // namespace tracerd::inline binary
