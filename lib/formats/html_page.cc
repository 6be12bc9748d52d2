#include "lib/formats/html_page.h"

#include "lib/base/text.h"

namespace tracerd::inline formats {
namespace {

constexpr std::string_view kSharedStyle =
#include "lib/formats/web/page.css.inc"
    ;

}  // namespace

void AppendMarkupText(std::string_view bytes, Output& out) {
  const std::string printable = Printable(bytes);
  for (std::string_view rest = printable; !rest.empty();) {
    const std::string_view character = rest.substr(0, Utf8Length(rest));
    rest.remove_prefix(character.size());
    if (character == "&" || character == "<" || character == ">") {
      out.Print("&#{};", int{character[0]});
    } else {
      // XML cannot hold these two in any form.
      out.Append(character == "\ufffe" || character == "\uffff" ? "\ufffd" : character);
    }
  }
}

void WriteHtmlPage(const HtmlPage& page, Output& out) {
  out.Append(R"(<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml" lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"/>
<title>)");
  AppendMarkupText(page.title, out);
  out.Print("</title>\n<style>/*<![CDATA[*/\n{}{}/*]]>*/</style>\n</head>\n<body>\n{}",
            kSharedStyle, page.style, page.body);
  out.Append(R"(<script id="data" type="application/json">)");
  JsonWriter json(out);
  page.write_data(json);
  out.Append("</script>\n");
  for (const std::string_view script : page.scripts) {
    out.Print("<script>/*<![CDATA[*/\n{}/*]]>*/</script>\n", script);
  }
  out.Append("</body>\n</html>\n");
}

}  // namespace tracerd::inline formats
