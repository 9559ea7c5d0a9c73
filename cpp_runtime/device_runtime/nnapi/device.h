// The one device.
#pragma once

#include "nnapi/object.h"

namespace nnc::rt::nnapi {

// A ResultCode: the list must name the device, once.
int check_devices(Span<const ANeuralNetworksDevice* const> devices, const char* function);

}  // namespace nnc::rt::nnapi
