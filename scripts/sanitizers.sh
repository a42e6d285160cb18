# The instrumented builds. Source it after common.sh.
# shellcheck shell=bash disable=SC2154

# Configures build-address or build-thread, and makes it the build that later commands use.
use_sanitizer() {
  local flags
  case $1 in
    # With the fuzzers' coverage counters, so that one slow build serves them and the tests.
    address) flags="-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all" ;;
    thread) flags=-fsanitize=thread ;;
    *) fail "there is no sanitizer '$1': choose address or thread" ;;
  esac
  build=$root/build-$1
  export TONNAGE_BUILD_DIR=$build
  install_build_packages "${test_packages[@]}" clang libclang-rt-dev llvm
  # The build type has no flags of its own.
  configure -DCMAKE_BUILD_TYPE=None -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
    -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS $flags"
  # The leak check crashes on the thread-local storage of a driver that was opened at run time.
  export ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0
  export UBSAN_OPTIONS=print_stacktrace=1
  export LSAN_OPTIONS=suppressions=$root/tests/fuzz/driver_leaks.txt:print_suppressions=0
  export TSAN_OPTIONS=halt_on_error=1
}
