tonnage_add_layer(memory SEES base USES Threads::Threads)
tonnage_add_layer(opencl SEES memory USES ${CMAKE_DL_LIBS})
