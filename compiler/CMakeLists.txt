find_library(JANSSON_LIBRARY jansson REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)
find_library(PNG_LIBRARY png REQUIRED)
find_library(TURBOJPEG_LIBRARY turbojpeg REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
# These two belong to the machine that builds, also when it builds for another.
find_program(PROTOC_C protoc-c NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_file(ONNX_PROTO onnx/onnx.proto PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/front/lang)
file(MAKE_DIRECTORY ${generated})
bison_target(parser front/lang/parser.y ${generated}/parser.c DEFINES_FILE ${generated}/parser.h)
flex_target(scanner front/lang/scanner.l ${generated}/scanner.c)
add_flex_bison_dependency(scanner parser)
set_source_files_properties(${generated}/parser.c ${generated}/scanner.c PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}
  COMPILE_OPTIONS "-Wno-sign-compare;-Wno-unused-but-set-variable")

set(onnx_generated ${CMAKE_CURRENT_BINARY_DIR}/onnx)
file(MAKE_DIRECTORY ${onnx_generated})
# Debian's onnx.proto is older than these fields, and a field that it lacks would be skipped in silence.
file(READ ${ONNX_PROTO} onnx_messages)
if(NOT onnx_messages MATCHES "AttributeProto attribute_proto = 11;")
  string(REPLACE "message FunctionProto {" "message FunctionProto { repeated AttributeProto attribute_proto = 11;"
    onnx_messages "${onnx_messages}")
endif()
if(NOT onnx_messages MATCHES "string overload = 13;")
  string(REPLACE "message FunctionProto {" "message FunctionProto { optional string overload = 13;"
    onnx_messages "${onnx_messages}")
  string(REPLACE "message NodeProto {" "message NodeProto { optional string overload = 8;"
    onnx_messages "${onnx_messages}")
endif()
file(WRITE ${onnx_generated}/completed.txt "${onnx_messages}")
configure_file(${onnx_generated}/completed.txt ${onnx_generated}/onnx.proto COPYONLY)
add_custom_command(OUTPUT ${onnx_generated}/onnx.pb-c.c ${onnx_generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${onnx_generated} --c_out=${onnx_generated} ${onnx_generated}/onnx.proto
  DEPENDS ${onnx_generated}/onnx.proto VERBATIM)

regcc_sources(compiler_sources
  . files front front/lang front/onnx reference execute rewrite quantize buckets curves cost lower plan emit)
add_library(regcc-compiler STATIC ${compiler_sources} ${BISON_parser_OUTPUTS} ${FLEX_scanner_OUTPUTS}
  ${onnx_generated}/onnx.pb-c.c)
target_include_directories(regcc-compiler SYSTEM PUBLIC ${onnx_generated})
target_include_directories(regcc-compiler PUBLIC include)
target_link_libraries(regcc-compiler PUBLIC rcc-ir ${JANSSON_LIBRARY} ${PROTOBUF_C_LIBRARY}
  ${PNG_LIBRARY} ${TURBOJPEG_LIBRARY} ${EXIF_LIBRARY} Threads::Threads)

regcc_sources(cli_sources cli cli/common cli/inspect cli/cases cli/selftest)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(rcc-cli STATIC ${cli_sources})
target_include_directories(rcc-cli SYSTEM PRIVATE ${DRM_INCLUDE_DIR})
target_link_libraries(rcc-cli PUBLIC regcc-compiler regcc-simulator)
include(cli/inspect/report/embed.cmake)

add_executable(regcc cli/main.c)
target_link_libraries(regcc PRIVATE rcc-cli)
target_compile_definitions(regcc PRIVATE REGCC_VERSION="${PROJECT_VERSION}")
set_target_properties(regcc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(regcc regcc-virtual)
