<?xml version="1.0"?>
<ie>
  <plugins>
    <plugin name="AUTO" location="libtonnage_opencl_plugin.so"/>
    <plugin name="CPU" location="libtonnage_opencl_plugin.so"/>
    <plugin name="GPU" location="libtonnage_opencl_plugin.so"/>
  </plugins>
</ie>
