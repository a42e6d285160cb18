# A script that writes to OUTPUT the function BuildName of core/plugin.hpp, for VERSION and FILES.
foreach(path IN LISTS FILES)
  file(SHA1 ${path} hash)
  string(SHA1 all "${all}${hash}")
endforeach()
string(SUBSTRING ${all} 0 12 all)
file(WRITE ${OUTPUT}
  "namespace tonnage { const char* BuildName() { return \"${VERSION}+${all}\"; } }\n")
