#include <gtest/gtest.h>
#include <pty.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/fd.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"

namespace tracerd {
namespace {

// A thread may call itself this: it sets the window's title, and clears the screen with a C1 code.
constexpr std::string_view kHostileName =
    "\x1b]0;a\x07,\n\xc2\x9b"
    "2Jé";

// What comes out of `reader` for one row that is written to `writer`.
std::string CsvThrough(Fd writer, const Fd& reader) {
  Output out(writer.get(), "test");
  CsvWriter(out).Text(kHostileName).Number(7).EndRow();
  EXPECT_EQ(out.Flush(), OkStatus());
  std::string row;
  for (char c = 0; !row.ends_with("7\n") && read(reader.get(), &c, 1) == 1;) row += c;
  return row;
}

TEST(Csv, APipeGetsNoControlByteButALineEnd) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  EXPECT_EQ(CsvThrough(Fd(ends[1]), Fd(ends[0])), "\"\\x1b]0;a\\x07,\n\\xc2\\x9b2Jé\",7\n");
}

TEST(Csv, NoCellIsAFormula) {
  const std::pair<std::string, std::string> cases[] = {
      {"=1+1", "'=1+1"},         {"+a", "'+a"},
      {"@SUM(A1)", "'@SUM(A1)"}, {"-1+A1", "'-1+A1"},
      {"  =1", "'  =1"},         {"\t=1", "\\x09=1"},
      {"=a,b", "\"'=a,b\""},     {"main;=1;f", "main;'=1;f"},
      {"a\n=1", "\"a\n'=1\""},   {"-100", "-100"},
      {"operator=", "operator="}};
  for (const auto& [text, cell] : cases) {
    Output out;
    CsvWriter(out).Text(text);
    EXPECT_EQ(out.contents(), cell);
  }
}

TEST(Csv, ATerminalGetsNoControlBytes) {
  termios raw{};
  cfmakeraw(&raw);
  int ends[2];
  ASSERT_EQ(openpty(&ends[0], &ends[1], nullptr, &raw, nullptr), 0);
  EXPECT_EQ(CsvThrough(Fd(ends[1]), Fd(ends[0])), "\"\\x1b]0;a\\x07,\\x0a\\xc2\\x9b2Jé\",7\n");
}

TEST(Json, EveryControlCharacterIsEscaped) {
  Output out;
  JsonWriter(out).String(kHostileName).String("\u00a0");
  EXPECT_EQ(out.contents(), "\"\\u001b]0;a\\u0007,\\n\\u009b2Jé\",\"\u00a0\"");
}

}  // namespace
}  // namespace tracerd
