#pragma once

#include <memory>
#include <utility>

#include "tonnage/process.hpp"

namespace tonnage {

/// From now on, a child of this process is a forked child in the sense of IsForkedChild.
TONNAGE_API void NoteDriversOpened();

/// The same pointer, except that a child that inherits it never destroys the object. That would
/// wait for threads and locks that stayed in the parent.
template <class T>
std::shared_ptr<T> SparedAfterFork(std::shared_ptr<T> object) {
  if (!object || IsForkedChild()) return object;
  T* const pointer = object.get();
  return {pointer, [held = new std::shared_ptr<T>(std::move(object))](T*) {
            if (!IsForkedChild()) delete held;
          }};
}

}  // namespace tonnage
