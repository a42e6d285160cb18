# tonnage_embed(<target> <namespace> <function> <files>...) adds to the target
#   std::string_view <namespace>::<function>(std::string_view file_name)
# which returns a file's text, or an empty view for an unknown name.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(tonnage_embed target namespace function)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
    add_custom_command(OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DNAMESPACE=${namespace} -DFUNCTION=${function}
              "-DFILES=${ARGN}" -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMENT "Embedding files in ${target}" VERBATIM)
    target_sources(${target} PRIVATE ${output})
  endfunction()
  return()
endif()

set(code "#include <string_view>\nnamespace ${NAMESPACE} {\nusing namespace std::literals;\n")
string(APPEND code "std::string_view ${FUNCTION}(std::string_view name) {\n")
foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND code "  if (name == \"${name}\"sv) return R\"embedded(${text})embedded\"sv;\n")
endforeach()
file(WRITE ${OUTPUT} "${code}  return {};\n}\n}\n")
