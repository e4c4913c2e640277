# What the runtime shares with the compiler.
regcc_sources(core_sources base hw host bundle)
add_library(rcc-core STATIC ${core_sources})
target_link_libraries(rcc-core PUBLIC m)
regcc_keep_small(rcc-core bundle/*.c host/*.c)

regcc_sources(ir_sources graph kernel schedule verify)
add_library(rcc-ir STATIC ${ir_sources})
target_link_libraries(rcc-ir PUBLIC rcc-core)
