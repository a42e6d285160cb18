#include <cstring>

#include "binding.hpp"

namespace tonnage::python {
namespace {

void Raise(const char* class_name, const Exception& error) {
  const nb::object type = nb::module_::import_("tonnage.errors").attr(class_name);
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "backslashreplace"));
  PyErr_SetObject(type.ptr(), message.ptr());
}

void TranslateException(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InvalidModel& error) {
    Raise("InvalidModel", error);
  } catch (const Unsupported& error) {
    Raise("Unsupported", error);
  } catch (const RequestBusy& error) {
    Raise("RequestBusy", error);
  } catch (const InvalidArgument& error) {
    Raise("InvalidArgument", error);
  } catch (const OverBudget& error) {
    Raise("OverBudget", error);
  } catch (const OutOfMemory& error) {
    Raise("OutOfMemory", error);
  } catch (const DeviceError& error) {
    Raise("DeviceError", error);
  } catch (const InferCancelled& error) {
    Raise("InferCancelled", error);
  } catch (const Exception& error) {
    Raise("TonnageError", error);
  }
}

}  // namespace
}  // namespace tonnage::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature
NB_MODULE(_native, module) {
  using namespace tonnage::python;
  // Objects that a daemon thread holds at exit are never collected, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(TranslateException);
  module.def("get_version", tonnage::GetVersion);
  module.def("format_bytes", tonnage::FormatBytes);
  module.def("parse_bytes", tonnage::ParseBytes);
  BindReports(module);
  BindSteps(module);
  BindTensors(module);
  BindRuntime(module);
}
