// All that a compiled model needs of its system. The other folders use only freestanding C, and what is named here.
// The header of each system (a target's `system`) defines it:
//
//   Text        format_text, system_error
//   Memory      allocate, deallocate, Mapping, find_beside_code, kLongestPath
//   Threads     NNC_THREAD_LOCAL, Thread, WaitableInt, yield_processor, ForkDetector
//   Processors  Processor, ScopedAffinity, allowed_processors, preferred_processors
//   Time        nanoseconds
#pragma once

#include NNC_PLATFORM_HEADER
