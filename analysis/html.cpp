#include "analysis/html.h"

// The assembler copies each file in, with a terminator.
#define HBLSIM_EMBED(name, path)                                                      \
  asm(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
  extern "C" const char name[] /* NOLINT(modernize-avoid-c-arrays,bugprone-macro-parentheses) */

HBLSIM_EMBED(hblsim_page_html, HBLSIM_PAGE_DIR "/page.html");
HBLSIM_EMBED(hblsim_page_js, HBLSIM_PAGE_DIR "/page.js");
HBLSIM_EMBED(hblsim_fabric_js, HBLSIM_PAGE_DIR "/page_fabric.js");
HBLSIM_EMBED(hblsim_chart_js, HBLSIM_CHART_JS);

namespace hblsim {

std::string html_page(std::string_view json_report) {
  std::string page = hblsim_page_html;
  page += R"(<script id="report" type="application/json">)";
  // Only '<' can end the element, and JSON has it only in strings.
  for (const char c : json_report) page += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  for (const char* script : {hblsim_chart_js, hblsim_fabric_js, hblsim_page_js}) {
    page.append("</script>\n<script>\n").append(script);
  }
  return page + "</script>\n";
}

}  // namespace hblsim
