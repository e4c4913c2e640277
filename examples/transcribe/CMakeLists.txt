find_library(SNDFILE_LIBRARY sndfile)
find_library(SAMPLERATE_LIBRARY samplerate)
find_library(JANSSON_LIBRARY jansson)
find_path(SNDFILE_INCLUDE sndfile.h)
find_path(SAMPLERATE_INCLUDE samplerate.h)
# run.sh installs what is missing, and builds this then.
if(SNDFILE_LIBRARY AND SAMPLERATE_LIBRARY AND JANSSON_LIBRARY AND SNDFILE_INCLUDE AND SAMPLERATE_INCLUDE)
  add_executable(transcribe transcribe.c recording.c vocabulary.c)
  target_link_libraries(transcribe PRIVATE regcc-runtime regcc-simulator
    ${SNDFILE_LIBRARY} ${SAMPLERATE_LIBRARY} ${JANSSON_LIBRARY} m)
endif()
