# An outside project. check.sh copies it away from the checkout, with the sources and the graph that it needs.
cmake_minimum_required(VERSION 3.20)
project(outside C)
find_package(regcc 0.1 REQUIRED COMPONENTS runtime simulator compiler)

regcc_add_bundle(net GRAPH net.rcg OUTPUT bundles/net.rcb OPTIONS -D M=4)

foreach(form "" -static)
  add_executable(run${form} run_bundle.c)
  target_link_libraries(run${form} PRIVATE regcc::simulator${form})
  add_executable(compile${form} compile.c)
  target_link_libraries(compile${form} PRIVATE regcc::compiler${form} regcc::runtime${form})
endforeach()
