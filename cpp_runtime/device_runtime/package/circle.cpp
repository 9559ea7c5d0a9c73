#include "package/circle.h"

#include "package/circle_options.h"
#include "package/flatbuffer.h"
#include "package/sparse.h"

namespace nnc::rt {
namespace {

// The schema's field numbers.
namespace in_model {
enum { kVersion, kOperatorCodes, kSubgraphs, kBuffers = 4, kSignatures = 7 };
}
namespace in_signature {
enum { kInputs, kOutputs, kKey, kSubgraph = 4 };
}
namespace in_name {
enum { kName, kTensor };
}
namespace in_code {
enum { kNarrow, kCustom, kWide = 3 };
}
namespace in_buffer {
enum { kData, kOffset };
}
namespace in_graph {
enum { kTensors, kInputs, kOutputs, kOperators, kChannelsFirst = 5 };
}
namespace in_tensor {
enum { kShape, kType, kBuffer, kName, kQuantization, kIsVariable, kSparsity, kElsewhere = 10 };
}
namespace in_quantization {
enum { kScales = 2, kZeroPoints, kDetailsType, kAxis = 6 };
}
namespace in_operator {
enum { kCode, kInputs, kOutputs, kOptionsType, kOptions, kCustomOptions, kLargeOptionsOffset = 9 };
}

constexpr uint32_t kVersion = 3;
constexpr int32_t kFirstPrivateCode = 1000;

bool has_identifier(Bytes file, const char* identifier) {
  return holds(file, 4, 4) && memcmp(file.data + 4, identifier, 4) == 0;
}

const char* name_of_missing_type(int code) {
  switch (code) {
    case 5:
      return "string";
    case 8:
    case 11:
      return "complex";
    case 14:
      return "variant (a list)";
    case -1:
    case 17:
      return "4-bit";
    case 18:
      return "bfloat16";
  }
  return "unknown";
}

bool is_integer(Type type) {
  return type != Type::kFloat32 && type != Type::kFloat16 && type != Type::kFloat64 && type != Type::kBool &&
         type != Type::kResource;
}

// A constant without elements has no bytes, and so looks like a computed tensor that nothing computes.
void find_empty_constants(Graph& graph) {
  for (TensorInfo& tensor : graph.tensors) {
    if (tensor.storage == Storage::kComputed && tensor.shape.is_valid() && tensor.elements() == 0) {
      tensor.storage = Storage::kConstant;
    }
  }
  const auto mark_computed = [&](Span<const int32_t> indices) {
    for (const int32_t index : indices) {
      TensorInfo* const tensor = size_t(index) < graph.tensors.size ? &graph.tensors[index] : nullptr;
      if (tensor && tensor->is_constant() && tensor->contents.empty()) tensor->storage = Storage::kComputed;
    }
  };
  mark_computed(graph.inputs);
  for (const Node& node : graph.nodes) mark_computed(node.outputs);
}

class Reader {
 public:
  Reader(Bytes file, Heap& heap, Error& error) : file_(file), flat_(file, heap, error), heap_(heap), error_(error) {}

  bool read(Model& model) {
    const Table root = flat_.root();
    const uint32_t version = root.get<uint32_t>(in_model::kVersion);
    if (version != kVersion && !(is_circle_ && version == 0)) {  // ONE's tools write 0.
      return error_.unsupported("its schema version is %u, not %u", version, kVersion);
    }
    buffers_ = root.tables(in_model::kBuffers);
    return read_all(root.tables(in_model::kOperatorCodes), codes_, "operator code") &&
           read_all(root.tables(in_model::kSubgraphs), model.graphs, "subgraph") &&
           choose_signature(root.tables(in_model::kSignatures), model);
  }

 private:
  struct Code {
    Op op;
    const char* custom;
  };

  bool is_intact() const { return error_.kind() == Error::kNone; }

  template <class T>
  bool read_all(Tables tables, Span<T>& all, const char* what) {
    all = heap_.array<T>(tables.size(), error_);
    for (size_t k = 0; k < all.size; ++k) {
      if (!read(tables[k], all[k]) || !is_intact()) return error_.within("%s %zu", what, k);
    }
    return is_intact();
  }

  // As nnc.load does.
  bool choose_signature(Tables signatures, Model& model) {
    for (size_t k = 0; k < signatures.size(); ++k) {
      const Table signature = signatures[k];
      if (signatures.size() > 1 && strcmp(signature.text(in_signature::kKey), "serving_default") != 0) continue;
      const uint32_t index = signature.get<uint32_t>(in_signature::kSubgraph);
      if (index >= model.graphs.size) return error_.invalid("its signature names no subgraph");
      model.main = int(index);
      return read_all(signature.tables(in_signature::kInputs), model.input_names, "input name") &&
             read_all(signature.tables(in_signature::kOutputs), model.output_names, "output name");
    }
    if (!signatures.size()) return is_intact();
    return error_.unsupported(
        "it has %zu signatures, and none is serving_default; choose one with nnc package --signature",
        signatures.size());
  }

  bool read(Table table, PortName& port) {
    return port = {table.text(in_name::kName), table.get<int32_t>(in_name::kTensor)}, true;
  }

  // Old files have only the narrow field. In new ones it stops at 127, and Circle's own codes are negative.
  bool read(Table table, Code& code) {
    const int32_t narrow = table.get<int8_t>(in_code::kNarrow), wide = table.get<int32_t>(in_code::kWide);
    const int32_t number = smaller(narrow, wide) < 0 ? smaller(narrow, wide) : larger(narrow, wide);
    code = {Op(number), table.text(in_code::kCustom)};
    return number < kFirstPrivateCode || error_.unsupported("Circle has no operator %d", number);
  }

  bool read(Table table, Graph& graph) {
    if (is_circle_ && table.flag(in_graph::kChannelsFirst)) return error_.unsupported("its layout is channels-first");
    graph.inputs = table.array<int32_t>(in_graph::kInputs), graph.outputs = table.array<int32_t>(in_graph::kOutputs);
    return read_all(table.tables(in_graph::kTensors), graph.tensors, "tensor") &&
           read_all(table.tables(in_graph::kOperators), graph.nodes, "operator") && (find_empty_constants(graph), true);
  }

  bool read(Table table, Node& node) {
    const uint32_t index = table.get<uint32_t>(in_operator::kCode);
    if (index >= codes_.size) return error_.invalid("there is no operator code %u", index);
    node.op = codes_[index].op, node.custom_code = codes_[index].custom;
    node.inputs = table.array<int32_t>(in_operator::kInputs),
    node.outputs = table.array<int32_t>(in_operator::kOutputs);
    if (node.op == Op::CUSTOM) {
      return read_bytes(table, in_operator::kCustomOptions, in_operator::kLargeOptionsOffset, node.custom_options);
    }
    if (node.op == Op::DENSIFY) return node.op = Op::CAST, true;  // Its input is dense by now.
    const int type = table.get<uint8_t>(in_operator::kOptionsType);
    return read_options(node.op, type, table.table(in_operator::kOptions), node.options, heap_, error_);
  }

  bool read(Table table, TensorInfo& tensor) {
    tensor.name = table.text(in_tensor::kName);
    const int type = table.get<int8_t>(in_tensor::kType);
    if (!size_of(tensor.type = Type(type))) {
      return error_.unsupported("'%s' has %s elements (type %d), which the runtime lacks", tensor.name,
                                name_of_missing_type(type), type);
    }
    // Circle's field for compression has the place of TFLite's for a buffer in another file.
    if (is_circle_ ? table.flag(in_tensor::kElsewhere) : table.get<uint32_t>(in_tensor::kElsewhere)) {
      return error_.unsupported("'%s' is compressed or stored in another file", tensor.name);
    }
    const Span<int32_t> dims = table.array<int32_t>(in_tensor::kShape);
    if (dims.size > Shape::kMaxRank)
      return error_.unsupported("'%s' has more than %d axes", tensor.name, Shape::kMaxRank);
    for (const int32_t extent : dims) tensor.shape[tensor.shape.rank++] = extent;
    return read_contents(table, tensor) &&
           (!is_integer(tensor.type) || read(table.table(in_tensor::kQuantization), tensor.quantization));
  }

  bool read_contents(Table table, TensorInfo& tensor) {
    const uint32_t index = table.get<uint32_t>(in_tensor::kBuffer);  // 0 means none.
    if (index && index >= buffers_.size()) return error_.invalid("there is no buffer %u", index);
    if (index && !read_bytes(buffers_[index], in_buffer::kData, in_buffer::kOffset, tensor.contents)) return false;
    const Table sparsity = table.table(in_tensor::kSparsity);
    if (sparsity && !densify(sparsity, tensor, heap_, error_)) return false;
    if (!tensor.contents.empty()) tensor.storage = Storage::kConstant;
    if (table.flag(in_tensor::kIsVariable)) tensor.storage = Storage::kVariable;
    return true;
  }

  // A file of more than 2 GB keeps its data after the FlatBuffer. The offsets 0 and 1 both mean that this is not so.
  bool read_bytes(Table table, int inline_field, int offset_field, Bytes& bytes) {
    const uint64_t offset = table.get<uint64_t>(offset_field), size = table.get<uint64_t>(offset_field + 1);
    if (offset <= 1) return bytes = table.bytes(inline_field), true;
    if (!holds(file_, offset, size)) return error_.invalid("its data lies beyond the end of the file");
    return bytes = {file_.data + offset, size_t(size)}, true;
  }

  bool read(Table table, Quantization& grid) {
    if (table.flag(in_quantization::kDetailsType)) return error_.unsupported("its quantization is custom or by blocks");
    const Span<float> scales = table.array<float>(in_quantization::kScales);
    bool has_scale = false, is_uniform = true;
    for (const float scale : scales) has_scale |= scale != 0;
    if (!has_scale) return true;

    const Span<int64_t> given = table.array<int64_t>(in_quantization::kZeroPoints);
    for (const int64_t zero_point : given) {
      if (zero_point != int32_t(zero_point)) return error_.invalid("a zero point is out of range");
      is_uniform &= zero_point == given[0];
    }
    const Span<int32_t> zero_points = heap_.array<int32_t>(is_uniform ? scales.size : given.size, error_);
    for (size_t k = 0; k < zero_points.size && !given.empty(); ++k) zero_points[k] = int32_t(given[is_uniform ? 0 : k]);
    grid = {scales, zero_points, table.get<int32_t>(in_quantization::kAxis)};
    return true;
  }

  Bytes file_;
  const bool is_circle_ = has_identifier(file_, "CIR0");
  FlatBuffer flat_;
  Heap& heap_;
  Error& error_;
  Tables buffers_;
  Span<Code> codes_;
};

}  // namespace

bool is_circle(Bytes file) { return has_identifier(file, "CIR0") || has_identifier(file, "TFL3"); }

bool read_circle(Bytes file, Model& model, Heap& heap, Error& error) {
  if (!is_circle(file))
    return error.invalid("it is neither Circle nor TFLite of version 3; convert it with nnc package");
  return Reader(file, heap, error).read(model) && verify(model, error);
}

}  // namespace nnc::rt
