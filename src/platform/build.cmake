stoker_optional(HWLOC hwloc.h "" libhwloc-dev "the layout of the cores is read from /sys")
