regcc_sources(sim_sources sim)
add_library(regcc-sim STATIC ${sim_sources})
target_link_libraries(regcc-sim PUBLIC rcc-core Threads::Threads)

regcc_sources(runtime_sources . host backend)
list(FILTER runtime_sources EXCLUDE REGEX "/backend/simulator\\.c$")
add_library(regcc-runtime STATIC ${runtime_sources})
target_include_directories(regcc-runtime PUBLIC include)
target_link_libraries(regcc-runtime PUBLIC rcc-core Threads::Threads)

# The simulator as a device. It is apart so that a program for a board does not carry it.
add_library(regcc-simulator STATIC backend/simulator.c)
target_link_libraries(regcc-simulator PUBLIC regcc-runtime regcc-sim)
