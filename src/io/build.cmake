find_package(ZLIB REQUIRED)
target_link_libraries(stoker_core PUBLIC ZLIB::ZLIB)

stoker_optional(ISAL isa-l/igzip_lib.h isal libisal-dev "compressed files are read more slowly")
stoker_optional(CURL curl/curl.h "" libcurl4-openssl-dev "gs://, s3:// and http(s):// are off")
stoker_optional(CJSON cjson/cJSON.h cjson libcjson-dev "gs:// listings and most credentials are off")
stoker_optional(OPENSSL openssl/evp.h "" libssl-dev "Google service account keys are off")
stoker_optional(JPEG jpeglib.h jpeg libjpeg-dev "JPEG images are off")
stoker_optional(PNG png.h png libpng-dev "PNG images are off")
