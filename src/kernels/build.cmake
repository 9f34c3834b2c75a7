# The sources in isa/ are compiled once for each instruction set; dispatch.c picks one at run time.
file(GLOB_RECURSE isa_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/isa/*.c)
list(REMOVE_ITEM sources ${isa_sources})

set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/scan.c PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;$<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>")

# Intel's Skylake family decodes a loop anew on every trip if its jump crosses a 32-byte boundary.
include(CheckCCompilerFlag)
check_c_compiler_flag(-Wa,-mbranches-within-32B-boundaries CAN_ALIGN_JUMPS)

# They need binutils 2.36.
include(CheckCSourceCompiles)
check_c_source_compiles([[int main(void) { __asm__("{vex} vpdpbusd %ymm0, %ymm1, %ymm2"); }]]
  ASSEMBLES_DOT_PRODUCTS)
set(dot_products $<$<BOOL:${ASSEMBLES_DOT_PRODUCTS}>:STK_ASSEMBLES_DOT_PRODUCTS>)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/dispatch.c PROPERTIES COMPILE_DEFINITIONS ${dot_products})

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT ${isa_sources})
  target_include_directories(kernels_${isa} PRIVATE include src)
  target_compile_definitions(kernels_${isa} PRIVATE STK_ISA_NAME=${isa} ${dot_products})
  # Instrumented loops do not vectorise anyway, and would take minutes to optimise.
  target_compile_options(kernels_${isa} PRIVATE $<IF:$<BOOL:${STOKER_SANITIZE}>,-O1,-O3>
    -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math
    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>
    $<$<BOOL:${CAN_ALIGN_JUMPS}>:-Wa,-mbranches-within-32B-boundaries> ${ARGN})
  target_sources(stoker_core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(portable)
  add_kernels(avx2 -mavx2 -mfma -mf16c -mbmi2)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mbmi2
              -mprefer-vector-width=512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
else()
  add_kernels(portable)
endif()
