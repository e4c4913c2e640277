foreach(program generate score)
  add_executable(llm-${program} ${program}.c decoder.c)
  target_link_libraries(llm-${program} PRIVATE regcc-runtime regcc-simulator m)
endforeach()
