# What real TensorFlow needs around the simulated driver, in a folder for LD_LIBRARY_PATH for each
# driver version. Only `make tensorflow-test` builds it.
add_custom_target(tensorflow_stand_ins)

function(add_tensorflow_stand_in target path)
  add_stand_in(${target} ${path} EXCLUDE_FROM_ALL ${ARGN})
  add_dependencies(tensorflow_stand_ins ${target})
endfunction()

# The old simulator again, under a name that leaves libcuda.so.1 to the stand-in.
add_tensorflow_stand_in(tensorflow_sim_11_0 11.0/libsimulated.so $<TARGET_OBJECTS:sim_11_0>)
target_link_libraries(tensorflow_sim_11_0 PRIVATE sim_parts)
target_link_options(tensorflow_sim_11_0 PRIVATE $<TARGET_PROPERTY:sim_11_0,LINK_OPTIONS>)

function(add_stand_in_driver version simulator)
  add_tensorflow_stand_in(tensorflow_driver_${version} ${version}/libcuda.so.1 stand_ins/driver.c)
  target_link_libraries(tensorflow_driver_${version} PRIVATE ${simulator} ${CMAKE_DL_LIBS})
  target_link_options(tensorflow_driver_${version} PRIVATE LINKER:--no-as-needed)
endfunction()

add_stand_in_driver(11.0 tensorflow_sim_11_0)
add_stand_in_driver(13.0 sluice_sim)

add_tensorflow_stand_in(tensorflow_runtime toolkit/libcudart.so.12 stand_ins/runtime.c)
target_link_libraries(tensorflow_runtime PRIVATE tensorflow_driver_13.0)
target_link_options(tensorflow_runtime PRIVATE LINKER:--no-as-needed LINKER:-Bsymbolic)
set_target_properties(tensorflow_runtime PROPERTIES SKIP_BUILD_RPATH ON)

# TensorFlow only checks that the other libraries load.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/toolkit)
foreach(name cudart.so.11.0 cublas.so.11 cublas.so.12 cublasLt.so.11 cublasLt.so.12 cudnn.so.8
             cudnn.so.9 cufft.so.10 cufft.so.11 curand.so.10 cusolver.so.11 cusparse.so.11
             cusparse.so.12 nvidia-ml.so.1)
  file(CREATE_LINK libcudart.so.12 ${CMAKE_CURRENT_BINARY_DIR}/toolkit/lib${name} SYMBOLIC)
endforeach()

add_executable(tensorflow_host EXCLUDE_FROM_ALL host.c)
target_link_libraries(tensorflow_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tensorflow_stand_ins tensorflow_host)
