add_executable(classifier-train train.c digits.c)
add_executable(classifier-score score.c)
target_link_libraries(classifier-train PRIVATE regcc-compiler)
target_link_libraries(classifier-score PRIVATE regcc-compiler)
