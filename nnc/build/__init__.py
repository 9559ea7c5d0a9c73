"""Building with CMake, and publishing the result as a folder: an artifact, or the device runtime."""
