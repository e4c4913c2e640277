find_library(JANSSON_LIBRARY jansson REQUIRED)

regcc_sources(compiler_sources . front passes plan emit reference)
add_library(regcc-compiler STATIC ${compiler_sources} ../ir/base/dtype.c)
target_link_libraries(regcc-compiler PUBLIC rcc-ir ${JANSSON_LIBRARY} Threads::Threads)

regcc_sources(cli_sources cli)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(rcc-cli STATIC ${cli_sources})
target_link_libraries(rcc-cli PUBLIC regcc-compiler regcc-simulator)

add_executable(regcc cli/main.c)
target_link_libraries(regcc PRIVATE rcc-cli)
target_compile_definitions(regcc PRIVATE REGCC_VERSION="${PROJECT_VERSION}")
set_target_properties(regcc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
