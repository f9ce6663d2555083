# slangkit for CMake. `slangkit cmake-dir` prints this folder, for find_package(slangkit).
#
#   slangkit_add_kernels(<name> <path>...
#                        [OUTPUT_DIR <dir>] [TARGETS <target>...] [EMIT <language>...]
#                        [INCLUDE_DIRS <dir>...] [DEFINES <name[=value]>...] [OPTIONS <flag>...])
#
# Adds the target <name>, which keeps OUTPUT_DIR up to date with `slangkit build`. With EMIT c it
# is a static library of the kernels. Sets <name>_DIR to OUTPUT_DIR.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(slangkit_FOUND FALSE)
  set(slangkit_NOT_FOUND_MESSAGE "slangkit needs CMake 3.21, for DEPFILE")
  return()
endif()

# The programs that were installed with this file come before any on the PATH.
set(_slangkit_hints
    "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../Scripts")
find_program(SLANGKIT_EXECUTABLE slangkit HINTS ${_slangkit_hints} NO_CMAKE_FIND_ROOT_PATH)
find_program(SLANGKITC_EXECUTABLE slangkitc HINTS ${_slangkit_hints} NO_CMAKE_FIND_ROOT_PATH)
unset(_slangkit_hints)
if(NOT SLANGKIT_EXECUTABLE)
  set(slangkit_FOUND FALSE)
  set(slangkit_NOT_FOUND_MESSAGE "slangkit is not on the PATH; set SLANGKIT_EXECUTABLE")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.21)

function(slangkit_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OUTPUT_DIR" "TARGETS;EMIT;INCLUDE_DIRS;DEFINES;OPTIONS")
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "slangkit_add_kernels(${name}): name a source, a manifest or a folder")
  endif()
  if(NOT DEFINED arg_OUTPUT_DIR)
    set(arg_OUTPUT_DIR "${name}.slangkit")
  endif()
  get_filename_component(folder "${arg_OUTPUT_DIR}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  set(registry "${folder}/registry.json")
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${name}.slangkit.d")

  set(bindings "")
  if("c" IN_LIST arg_EMIT)
    list(APPEND bindings "${folder}/kernels.c" "${folder}/kernels.h")
  endif()
  if("rust" IN_LIST arg_EMIT)
    list(APPEND bindings "${folder}/kernels.rs")
  endif()
  if("typescript" IN_LIST arg_EMIT)
    list(APPEND bindings "${folder}/kernels.ts")
  endif()

  # Unchanged outputs keep their times. Ninja remembers that the rule ran; other tools go by
  # the output's time alone.
  set(touch "")
  if(NOT CMAKE_GENERATOR MATCHES "Ninja")
    set(touch COMMAND "${CMAKE_COMMAND}" -E touch_nocreate "${registry}")
  endif()

  list(TRANSFORM arg_TARGETS PREPEND "--target=")
  list(TRANSFORM arg_EMIT PREPEND "--emit=" OUTPUT_VARIABLE emit)
  list(TRANSFORM arg_INCLUDE_DIRS PREPEND "-I")
  list(TRANSFORM arg_DEFINES PREPEND "-D")
  add_custom_command(
    OUTPUT "${registry}"
    BYPRODUCTS ${bindings}
    COMMAND "${SLANGKIT_EXECUTABLE}" build ${arg_UNPARSED_ARGUMENTS} -o "${folder}"
            --depfile "${depfile}" ${arg_TARGETS} ${emit} ${arg_INCLUDE_DIRS} ${arg_DEFINES}
            ${arg_OPTIONS}
    ${touch}
    DEPFILE "${depfile}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Building kernels ${name}"
    VERBATIM)

  if("c" IN_LIST arg_EMIT)
    add_custom_target(${name}_artifacts DEPENDS "${registry}")
    add_library(${name} STATIC "${folder}/kernels.c")
    add_dependencies(${name} ${name}_artifacts)
    target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    if("C" IN_LIST languages)
      target_compile_features(${name} PUBLIC c_std_11)
    else()
      set_source_files_properties("${folder}/kernels.c" PROPERTIES LANGUAGE CXX)
    endif()
  else()
    add_custom_target(${name} ALL DEPENDS "${registry}")
  endif()
  set(${name}_DIR "${folder}" PARENT_SCOPE)
endfunction()

cmake_policy(POP)
