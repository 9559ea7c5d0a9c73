#include "nnapi/device.h"

#include "nnapi/model.h"

struct ANeuralNetworksDevice {
  const char* name;
  const char* version;
  int32_t type;
  int64_t feature_level;
};

using namespace nnc::rt;
using namespace nnc::rt::nnapi;

namespace {

constexpr ANeuralNetworksDevice kCpu = {"nnc-cpu", "1.2", ANEURALNETWORKS_DEVICE_CPU, 29};

int unknown_device(const char* function) {
  return fail(ANEURALNETWORKS_BAD_DATA, "%s: the only device is the one at index 0", function);
}

template <class T>
int describe(const ANeuralNetworksDevice* device, T* answer, T value, const char* function) {
  if (!device || !answer) return null_argument(function);
  if (device != &kCpu) return unknown_device(function);
  *answer = value;
  return ANEURALNETWORKS_NO_ERROR;
}

}  // namespace

int nnc::rt::nnapi::check_devices(Span<const ANeuralNetworksDevice* const> devices, const char* function) {
  for (const ANeuralNetworksDevice* device : devices) {
    if (!device) return null_argument(function);
  }
  return devices.size == 1 && devices[0] == &kCpu ? ANEURALNETWORKS_NO_ERROR : unknown_device(function);
}

int ANeuralNetworks_getDeviceCount(uint32_t* numDevices) { return describe(&kCpu, numDevices, uint32_t(1), __func__); }

int ANeuralNetworks_getDevice(uint32_t devIndex, ANeuralNetworksDevice** device) {
  if (device && devIndex != 0) return unknown_device(__func__);
  return describe(&kCpu, device, const_cast<ANeuralNetworksDevice*>(&kCpu), __func__);
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  return describe(device, name, kCpu.name, __func__);
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  return describe(device, type, kCpu.type, __func__);
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  return describe(device, version, kCpu.version, __func__);
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* featureLevel) {
  return describe(device, featureLevel, kCpu.feature_level, __func__);
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(const ANeuralNetworksModel* model,
                                                          const ANeuralNetworksDevice* const* devices,
                                                          uint32_t numDevices, bool* supportedOps) {
  if (!model || !devices || !supportedOps) return null_argument(__func__);
  if (const int status = check_finished(model->state, "model")) return status;
  if (const int status = check_devices({devices, numDevices}, __func__)) return status;
  for (size_t k = 0; k < model->operations.size; ++k) {
    supportedOps[k] = model->operations[k].signature->code != ANEURALNETWORKS_INSTANCE_NORMALIZATION;
  }
  return ANEURALNETWORKS_NO_ERROR;
}
