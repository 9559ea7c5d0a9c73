// What the compiler expects of the C++ library that the runtime does not link.
#include <stdlib.h>

// It fills the empty slots of an abstract class's table. Only GCC lets it stay undefined.
extern "C" __attribute__((weak)) void __cxa_pure_virtual() { abort(); }
