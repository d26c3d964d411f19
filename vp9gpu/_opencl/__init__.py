"""OpenCL itself: devices, contexts, programs, memory and launches. It knows no stage."""
