#include "runtime/offset_planner.hpp"
