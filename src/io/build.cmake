find_package(ZLIB REQUIRED)
target_link_libraries(stoker_core PUBLIC ZLIB::ZLIB)

# Defines STK_HAVE_<name> if the header is there, and the library too unless it is "", which stands
# for one that is loaded at first use. -DSTOKER_WITH_<name>=OFF does without.
function(stoker_optional name header library package loss)
  option(STOKER_WITH_${name} "Use ${package} if it is installed" ON)
  find_path(${name}_HEADERS ${header})
  if(library)
    find_library(${name}_LIBRARY ${library})
  endif()
  if(NOT STOKER_WITH_${name} OR NOT ${name}_HEADERS OR (library AND NOT ${name}_LIBRARY))
    message(NOTICE "Without ${package}, ${loss}.")
    return()
  endif()
  target_compile_definitions(stoker_core PUBLIC STK_HAVE_${name})
  target_include_directories(stoker_core SYSTEM PUBLIC ${${name}_HEADERS})
  target_link_libraries(stoker_core PUBLIC ${${name}_LIBRARY})
endfunction()

stoker_optional(ISAL isa-l/igzip_lib.h isal libisal-dev "compressed files are read more slowly")
stoker_optional(CURL curl/curl.h "" libcurl4-openssl-dev "gs://, s3:// and http(s):// are off")
stoker_optional(CJSON cjson/cJSON.h cjson libcjson-dev "gs:// and AWS role credentials are off")
stoker_optional(OPENSSL openssl/evp.h "" libssl-dev "Google service account keys are off")
