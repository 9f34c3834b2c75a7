# Every C test links this, which puts injection.c between the library and the calls that can fail.
add_library(faults OBJECT ${CMAKE_CURRENT_LIST_DIR}/injection.c ${CMAKE_CURRENT_LIST_DIR}/sweep.c)
target_include_directories(faults PRIVATE include src tests/c)
target_compile_definitions(faults PRIVATE STK_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests/c")
foreach(call stk_malloc stk_malloc_aligned stk_calloc stk_realloc stk_strdup mmap mprotect
             pthread_create open read write rename)
  target_link_options(faults INTERFACE LINKER:--wrap=${call})
endforeach()

add_library(snake MODULE examples/custom_op.c)
target_include_directories(snake PRIVATE include)
target_link_libraries(snake PRIVATE m)
set_property(TARGET snake PROPERTY C_VISIBILITY_PRESET default)
set_property(TARGET faults PROPERTY INTERFACE_LINK_DEPENDS $<TARGET_FILE:snake>)
target_compile_definitions(faults INTERFACE SNAKE_LIBRARY="$<TARGET_FILE:snake>")
