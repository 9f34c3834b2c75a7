# One program holds every target. With libFuzzer it is the long run of `make fuzz`; otherwise
# seeded_main.c drives it, as a test.
file(GLOB sources CONFIGURE_DEPENDS *.c parsers/*.c)
list(FILTER sources EXCLUDE REGEX "seeded_main")
add_executable(fuzz ${sources} "$<FILTER:$<TARGET_OBJECTS:stoker_command>,EXCLUDE,/main\\.c>")
target_include_directories(fuzz PRIVATE .)
target_compile_definitions(fuzz PRIVATE FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")
# Whole, because GNU ld can crash on a wrapped symbol whose object it leaves out.
target_link_libraries(fuzz PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,stoker_core>")

# The library's uses of these go to the stand-ins in fake_*.c.
foreach(symbol
    stk_malloc stk_calloc stk_realloc stk_malloc_aligned stk_pool_submit
    stk_local_files stk_file_may_block stk_patience_sleep stk_curl_load stk_rsa_sign
    stk_transfer_start stk_transfer_close stk_transfer_is_answered stk_transfer_reply
    stk_transfer_read stk_transfer_location)
  target_link_options(fuzz PRIVATE LINKER:--wrap=${symbol})
endforeach()

if("fuzzer-no-link" IN_LIST STOKER_SANITIZE)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz PRIVATE seeded_main.c)
endif()

if(STOKER_SANITIZE STREQUAL "address;undefined")
  file(GLOB targets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/inputs inputs/*)
  foreach(target ${targets})
    add_test(NAME fuzz_${target} COMMAND fuzz ${target})
  endforeach()
else()
  set_target_properties(fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
