add_executable(search search.c wordpiece.c)
target_link_libraries(search PRIVATE regcc-runtime regcc-simulator m)
