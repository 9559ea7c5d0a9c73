// From a schedule to one list of steps for the host: its own layers, commands for the device's queue, and waits.
#pragma once

#include "gpu/queue.h"

namespace nnc::rt::gpu {

// The commands and the queue must live as long as the program.
bool interleave(Program& program, const Schedule& schedule, Span<const Command> commands, Queue& queue, Error& error);

}  // namespace nnc::rt::gpu
