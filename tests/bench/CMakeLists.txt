# Each bench_*.c is a program. They are run by hand, on a quiet machine.
file(GLOB sources CONFIGURE_DEPENDS bench_*.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE rcc-cli)
endforeach()

find_library(OPENBLAS_LIBRARY openblas REQUIRED)
target_sources(bench_sim PRIVATE ../support/sim_task.c)
target_link_libraries(bench_sim PRIVATE ${OPENBLAS_LIBRARY})

target_sources(bench_plans PRIVATE plans/baselines.c plans/ours.c ../support/timings.c ../support/tsv.c)
target_compile_definitions(bench_plans PRIVATE REGCC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_definitions(bench_llm PRIVATE REGCC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
