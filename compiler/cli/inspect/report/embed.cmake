# Joins the page's three sources into one C array, which rcc-cli links. Editing one configures again.
set(page ${CMAKE_CURRENT_LIST_DIR}/page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page}.html ${page}.css ${page}.js)
file(READ ${page}.css STYLE)
file(READ ${page}.js SCRIPT)
string(CONCAT DATA "@" "DATA@") # report_html.c fills this in
configure_file(${page}.html report_page.html @ONLY)
file(READ ${CMAKE_CURRENT_BINARY_DIR}/report_page.html page_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," page_bytes "${page_bytes}")
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/report_page.c
  CONTENT "const unsigned char rcc_report_page[] = {${page_bytes}0};\n")
target_sources(rcc-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_page.c)
