cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(stoker VERSION ${version} LANGUAGES C)

option(STOKER_PYTHON "Build the Python extension module" OFF)
option(STOKER_TESTS "Build the C tests" OFF)
option(STOKER_WERROR "Treat warnings as errors" OFF)
option(STOKER_BUNDLE "For a wheel to hand on: need every library, and include their licences" OFF)
set(STOKER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address;undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra $<$<BOOL:${STOKER_WERROR}>:-Werror>)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options(-ffp-contract=off) # plain code rounds as on x86-64, whose baseline cannot fuse
endif()
add_compile_definitions(_GNU_SOURCE STK_VERSION="${PROJECT_VERSION}")
foreach(sanitizer ${STOKER_SANITIZE})
  add_compile_options(-fsanitize=${sanitizer} -fno-sanitize-recover=all -g1 -O1) # builds sooner
  add_link_options(-fsanitize=${sanitizer})
endforeach()

find_package(Threads REQUIRED)

# Defines STK_HAVE_<name> if the header is there, and the library too unless it is "", which stands
# for one that is loaded at first use. -DSTOKER_WITH_<name>=OFF does without.
function(stoker_optional name header library package loss)
  option(STOKER_WITH_${name} "Use ${package} if it is installed" ON)
  find_path(${name}_HEADERS ${header})
  if(library)
    find_library(${name}_LIBRARY ${library})
  endif()
  if(NOT STOKER_WITH_${name} OR NOT ${name}_HEADERS OR (library AND NOT ${name}_LIBRARY))
    if(STOKER_BUNDLE AND STOKER_WITH_${name})
      message(FATAL_ERROR "The wheel needs ${package}, or else -DSTOKER_WITH_${name}=OFF.")
    endif()
    message(NOTICE "Without ${package}, ${loss}.")
    return()
  endif()
  target_compile_definitions(stoker_core PUBLIC STK_HAVE_${name})
  target_include_directories(stoker_core SYSTEM PUBLIC ${${name}_HEADERS})
  target_link_libraries(stoker_core PUBLIC ${${name}_LIBRARY})
  if(STOKER_BUNDLE AND library)
    find_file(${name}_LICENCE copyright PATHS /usr/share/doc/${package} NO_DEFAULT_PATH REQUIRED)
    file(REAL_PATH ${${name}_LICENCE} licence)
    install(FILES ${licence} RENAME lib${library}.txt DESTINATION ${SKBUILD_METADATA_DIR}/licenses
            COMPONENT python)
  endif()
endfunction()

# All of the library. A folder that needs more than its sources says so in its own build.cmake.
add_library(stoker_core STATIC)
target_include_directories(stoker_core PUBLIC include src)
target_link_libraries(stoker_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
foreach(folder base platform io ir kernels plan codegen compiler explain runtime data trainer pjrt)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.c)
  include(src/${folder}/build.cmake OPTIONAL)
  target_sources(stoker_core PRIVATE ${sources})
endforeach()

add_library(stoker SHARED include/stoker/version.h)
target_link_libraries(stoker PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,stoker_core>")
target_include_directories(stoker PUBLIC include)
set_target_properties(stoker PROPERTIES LINKER_LANGUAGE C VERSION ${PROJECT_VERSION} SOVERSION 0)
include(GNUInstallDirs)
install(TARGETS stoker COMPONENT library)
install(DIRECTORY include/stoker TYPE INCLUDE COMPONENT library)

# Its paths start from the file itself, so `cmake --install --prefix` and a moved tree work.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pc_folder}
           OUTPUT_VARIABLE pc_to_headers)
file(CONFIGURE OUTPUT stoker.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@pc_to_headers@

Name: Stoker
Description: A training runtime and TFRecord input engine for CPUs
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lstoker
]])
install(FILES ${PROJECT_BINARY_DIR}/stoker.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT library)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(stoker_command ${sources})
target_link_libraries(stoker_command PRIVATE stoker_core)
set_target_properties(stoker_command PROPERTIES OUTPUT_NAME stoker RUNTIME_OUTPUT_DIRECTORY bin)
if(SKBUILD)
  install(TARGETS stoker_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS stoker_command COMPONENT library)
endif()

# The module holds the whole library and is the PJRT plugin too, so that the input engine and the
# device share one pool of tiles.
if(STOKER_PYTHON)
  cmake_minimum_required(VERSION 3.26) # for the stable ABI
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/python/*.c)
  Python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI ${sources})
  target_link_libraries(_core PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,stoker_core>")
  if(SKBUILD)
    install(TARGETS _core DESTINATION stoker COMPONENT python)
    install(DIRECTORY include/stoker DESTINATION stoker/include COMPONENT python)
  else()
    set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/stoker)
  endif()
endif()

if(STOKER_TESTS)
  enable_testing()
  find_library(CMOCKA cmocka REQUIRED)
  foreach(example mean_feature train_step)
    add_executable(${example} examples/${example}.c)
    target_link_libraries(${example} PRIVATE stoker)
  endforeach()
  add_library(custom_ops OBJECT examples/custom_op.c tests/python/frameworks/probes.c)
  target_include_directories(custom_ops PRIVATE include)
  # So that they are checked too.
  add_library(bench_loops OBJECT bench/workloads/limits.c)
  if(JPEG_LIBRARY)
    target_sources(bench_loops PRIVATE bench/workloads/jpeg_loop.c)
  endif()
  include(tests/c/faults/build.cmake)
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/c/*_test.c)
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE tests/c)
    target_compile_definitions(${name} PRIVATE STK_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests/c"
                               $<$<BOOL:${CMAKE_CROSSCOMPILING}>:STK_TESTS_EMULATED>)
    target_link_libraries(${name} PRIVATE faults stoker_core ${CMOCKA})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
  add_subdirectory(tests/fuzz)
endif()
