regcc_sources(sim_sources sim)
add_library(regcc-sim STATIC ${sim_sources} ../ir/base/dtype.c)
target_link_libraries(regcc-sim PUBLIC rcc-core Threads::Threads)

regcc_sources(runtime_sources . host backend)
add_library(regcc-runtime STATIC ${runtime_sources} ../ir/base/dtype.c)
target_link_libraries(regcc-runtime PUBLIC regcc-sim rcc-core Threads::Threads)
