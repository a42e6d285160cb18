#include "binding.hpp"

namespace tonnage::python {
namespace {

/// Shows every field.
nb::str Represent(nb::handle self) {
  nb::list fields;
  for (const nb::handle name : nb::module_::import_("builtins").attr("dir")(self)) {
    if (nb::cast<std::string_view>(name).starts_with('_')) continue;
    const nb::object value = nb::getattr(self, name);
    const bool long_list = nb::isinstance<nb::list>(value) && nb::len(value) > 8;
    fields.append(long_list ? nb::str("{}=[{} items]").format(name, nb::len(value))
                            : nb::str("{}={!r}").format(name, value));
  }
  return nb::str("{}({})").format(self.type().attr("__name__"), nb::str(", ").attr("join")(fields));
}

template <typename... Types>
nb::class_<Types...> Record(nb::module_& module, const char* name) {
  return nb::class_<Types...>(module, name).def("__repr__", Represent);
}

void BindPlan(nb::module_& module) {
  Record<ArenaTensor>(module, "ArenaTensor")
      .def_ro("name", &ArenaTensor::name)
      .def_ro("purpose", &ArenaTensor::purpose)
      .def_ro("offset", &ArenaTensor::offset)
      .def_ro("size", &ArenaTensor::size)
      .def_ro("first_layer", &ArenaTensor::first_layer)
      .def_ro("last_layer", &ArenaTensor::last_layer);
  Record<LayerMemory>(module, "LayerMemory")
      .def_ro("name", &LayerMemory::name)
      .def_ro("type", &LayerMemory::type)
      .def_ro("kernel", &LayerMemory::kernel)
      .def_ro("live_bytes", &LayerMemory::live_bytes);
  Record<TiledAxis>(module, "TiledAxis")
      .def_ro("axis", &TiledAxis::axis)
      .def_ro("tiles", &TiledAxis::tiles)
      .def_ro("step", &TiledAxis::step)
      .def_ro("halo", &TiledAxis::halo);
  Record<TiledRegion>(module, "TiledRegion")
      .def_ro("first_layer", &TiledRegion::first_layer)
      .def_ro("last_layer", &TiledRegion::last_layer)
      .def_ro("shape", &TiledRegion::shape)
      .def_ro("axes", &TiledRegion::axes)
      .def_ro("tiles", &TiledRegion::tiles)
      .def_ro("ending", &TiledRegion::ending);
  Record<MemoryPlan>(module, "MemoryPlan")
      .def_ro("precision", &MemoryPlan::precision)
      .def_ro("streams", &MemoryPlan::streams)
      .def_ro("requests", &MemoryPlan::requests)
      .def_ro("partitions", &MemoryPlan::partitions)
      .def_ro("partition_rows", &MemoryPlan::partition_rows)
      .def_ro("tiles", &MemoryPlan::tiles)
      .def_ro("regions", &MemoryPlan::regions)
      .def_ro("between_regions_bytes", &MemoryPlan::between_regions_bytes)
      .def_ro("streamed_weight_bytes", &MemoryPlan::streamed_weight_bytes)
      .def_ro("adaptations", &MemoryPlan::adaptations)
      .def_ro("warnings", &MemoryPlan::warnings)
      .def_ro("arena_bytes", &MemoryPlan::arena_bytes)
      .def_ro("arena_lower_bound", &MemoryPlan::arena_lower_bound)
      .def_ro("layers", &MemoryPlan::layers)
      .def_ro("tensors", &MemoryPlan::tensors)
      .def_ro("launches", &MemoryPlan::launches);
}

}  // namespace

void BindReports(nb::module_& module) {
  BindPlan(module);
  Record<MemoryEvent>(module, "MemoryEvent")
      .def_ro("seconds", &MemoryEvent::seconds)
      .def_ro("kind", &MemoryEvent::kind)
      .def_ro("owner", &MemoryEvent::owner)
      .def_ro("type", &MemoryEvent::type)
      .def_ro("purpose", &MemoryEvent::purpose)
      .def_ro("change", &MemoryEvent::change)
      .def_ro("total_bytes", &MemoryEvent::total_bytes);
  Record<ResidencyFigures>(module, "ResidencyFigures")
      .def_ro("resident", &ResidencyFigures::resident)
      .def_ro("evictions", &ResidencyFigures::evictions)
      .def_ro("restores", &ResidencyFigures::restores);
  Record<MemoryFigures>(module, "MemoryFigures")
      .def_ro("name", &MemoryFigures::name)
      .def_ro("file", &MemoryFigures::file)
      .def_ro("statistics", &MemoryFigures::statistics)
      .def_ro("peak_statistics", &MemoryFigures::peak_statistics)
      .def_ro("breakdown", &MemoryFigures::breakdown)
      .def_ro("by_purpose", &MemoryFigures::by_purpose)
      .def_ro("current_bytes", &MemoryFigures::current_bytes)
      .def_ro("peak_bytes", &MemoryFigures::peak_bytes)
      .def_ro("device_bytes", &MemoryFigures::device_bytes)
      .def_ro("host_bytes", &MemoryFigures::host_bytes)
      .def_ro("committed_bytes", &MemoryFigures::committed_bytes)
      .def_ro("residency", &MemoryFigures::residency)
      .def_ro("budget", &MemoryFigures::budget);
  Record<MemorySnapshot>(module, "MemorySnapshot")
      .def_ro("device", &MemorySnapshot::device)
      .def_ro("owners", &MemorySnapshot::owners);
  Record<ProcessMemory, MemorySnapshot>(module, "ProcessMemory")
      .def_ro("pid", &ProcessMemory::pid)
      .def_ro("command", &ProcessMemory::command)
      .def_ro("claimed_bytes", &ProcessMemory::claimed_bytes)
      .def_ro("all_processes_budget", &ProcessMemory::all_processes_budget);
  Record<AllProcessesSnapshot>(module, "AllProcessesSnapshot")
      .def_ro("device", &AllProcessesSnapshot::device)
      .def_ro("budget", &AllProcessesSnapshot::budget)
      .def_ro("claimed_bytes", &AllProcessesSnapshot::claimed_bytes)
      .def_ro("processes", &AllProcessesSnapshot::processes);
  Record<MemoryEstimate, MemoryFigures>(module, "MemoryEstimate")
      .def_ro("exact", &MemoryEstimate::exact)
      .def_ro("unbounded_tensors", &MemoryEstimate::unbounded_tensors)
      .def_ro("fits", &MemoryEstimate::fits)
      .def_ro("available_bytes", &MemoryEstimate::available_bytes)
      .def_ro("limit", &MemoryEstimate::limit)
      .def_ro("needed_bytes", &MemoryEstimate::needed_bytes)
      .def_ro("headroom_bytes", &MemoryEstimate::headroom_bytes)
      .def_ro("already_shared_bytes", &MemoryEstimate::already_shared_bytes)
      .def_ro("notes", &MemoryEstimate::notes)
      .def_ro("advice", &MemoryEstimate::advice)
      .def_ro("plan", &MemoryEstimate::plan);
  Record<DeviceEstimate>(module, "DeviceEstimate")
      .def_ro("device", &DeviceEstimate::device)
      .def_ro("networks", &DeviceEstimate::networks);
  Record<ProfileInfo>(module, "ProfileInfo")
      .def_ro("name", &ProfileInfo::name)
      .def_ro("layer_type", &ProfileInfo::layer_type)
      .def_ro("exec_type", &ProfileInfo::exec_type)
      .def_ro("nanoseconds", &ProfileInfo::nanoseconds)
      .def_ro("cpu_microseconds", &ProfileInfo::cpu_uSec);
}

}  // namespace tonnage::python
