#include "nnfw/types.h"

#include "nnc_custom.h"

namespace nnc::rt {
namespace {

struct Names {
  Type type;
  int in_api, in_artifacts;
};

constexpr Names kNames[] = {
    {Type::kFloat32, NNFW_TYPE_TENSOR_FLOAT32, NNC_CUSTOM_FLOAT32},
    {Type::kFloat16, NNFW_TYPE_TENSOR_FLOAT16, NNC_CUSTOM_FLOAT16},
    {Type::kFloat64, NNFW_TYPE_TENSOR_FLOAT64, NNC_CUSTOM_FLOAT64},
    {Type::kInt8, NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED, NNC_CUSTOM_INT8},
    {Type::kUint8, NNFW_TYPE_TENSOR_QUANT8_ASYMM, NNC_CUSTOM_UINT8},
    {Type::kInt16, NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED, NNC_CUSTOM_INT16},
    {Type::kUint16, NNFW_TYPE_TENSOR_UINT16, NNC_CUSTOM_UINT16},
    {Type::kInt32, NNFW_TYPE_TENSOR_INT32, NNC_CUSTOM_INT32},
    {Type::kUint32, NNFW_TYPE_TENSOR_UINT32, NNC_CUSTOM_UINT32},
    {Type::kInt64, NNFW_TYPE_TENSOR_INT64, NNC_CUSTOM_INT64},
    {Type::kUint64, NNFW_TYPE_TENSOR_UINT64, NNC_CUSTOM_UINT64},
    {Type::kBool, NNFW_TYPE_TENSOR_BOOL, NNC_CUSTOM_BOOL},
};

const Names* names_of(Type type) {
  for (const Names& names : kNames) {
    if (names.type == type) return &names;
  }
  return nullptr;
}

}  // namespace

bool describe(const TensorInfo& tensor, nnfw_tensorinfo& info, Error& error) {
  const Names* const names = names_of(tensor.type);
  if (!names || tensor.shape.rank > NNFW_MAX_RANK) {
    return error.unsupported(
        "nnfw_tensorinfo cannot describe '%s', which is %s %s; it takes numbers, with up to 6 axes", tensor.name,
        name_of(tensor.type), tensor.shape.text().chars);
  }
  info = {NNFW_TYPE(names->in_api), tensor.shape.rank, {}};
  for (int axis = 0; axis < info.rank; ++axis) info.dims[axis] = tensor.shape[axis];
  return true;
}

bool stands_for(int given, Type type) {
  return (names_of(type) && given == names_of(type)->in_api) ||
         (type == Type::kUint8 && given == NNFW_TYPE_TENSOR_UINT8);
}

int artifact_type(Type type) { return names_of(type) ? names_of(type)->in_artifacts : 0; }

}  // namespace nnc::rt
