include("${CMAKE_CURRENT_LIST_DIR}/SluiceTargets.cmake")
