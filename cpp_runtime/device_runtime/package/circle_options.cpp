#include "package/circle_options.h"

namespace nnc::rt {
namespace {

struct Field {
  enum Kind : uint8_t {
    kEnd,
    kSkipped,  // The tensors say it too, or it only steers another runtime's rounding.
    kRefused,  // A byte that must be 0.
    kWord,     // An int32 or a float.
    kFactor,   // An int32 that is 1 by default.
    kByte,     // Into an int32.
    kFlag,
    kFlagOn,  // True by default.
    kActivation,
    kPadding,
    kVector,
    kText,
  };

  Kind kind;
  uint8_t offset;  // In Options.
};

#define NNC_FIELD(kind, member) \
  Field { Field::kind, offsetof(Options, member) }
constexpr Field kSkipped = {Field::kSkipped, 0}, kRefused = {Field::kRefused, 0};
constexpr Field kActivation = NNC_FIELD(kActivation, activation), kPadding = NNC_FIELD(kPadding, padding);
constexpr Field kStrideW = NNC_FIELD(kWord, stride_w), kStrideH = NNC_FIELD(kWord, stride_h);
constexpr Field kDilationW = NNC_FIELD(kFactor, dilation_w), kDilationH = NNC_FIELD(kFactor, dilation_h);
constexpr Field kAxis = NNC_FIELD(kWord, axis), kBatchDims = NNC_FIELD(kWord, batch_dims);
constexpr Field kKeepDims = NNC_FIELD(kFlag, keep_dims), kMode = NNC_FIELD(kByte, mode);
constexpr Field kAlpha = NNC_FIELD(kWord, alpha), kBeta = NNC_FIELD(kWord, beta);
constexpr Field kCorners = NNC_FIELD(kFlag, align_corners), kCentres = NNC_FIELD(kFlag, half_pixel_centers);
constexpr Field kCellClip = NNC_FIELD(kWord, cell_clip), kProjClip = NNC_FIELD(kWord, proj_clip);
constexpr Field kTimeMajor = NNC_FIELD(kFlag, time_major), kMerge = NNC_FIELD(kFlag, merge_outputs);
constexpr Field kFirstGraph = NNC_FIELD(kWord, subgraphs[0]), kSecondGraph = NNC_FIELD(kWord, subgraphs[1]);

constexpr int kMostFields = 8;

struct Layout {
  Op op;
  uint8_t type;
  Field fields[kMostFields];  // In the schema's order.
};

constexpr Layout pool(Op op) {
  return {op, 5, {kPadding, kStrideW, kStrideH, NNC_FIELD(kWord, filter_w), NNC_FIELD(kWord, filter_h), kActivation}};
}
constexpr Layout reducer(Op op) { return {op, 27, {kKeepDims}}; }

// The other operators have no options, or only such as would be skipped.
// clang-format off
constexpr Layout kLayouts[] = {
    {Op::ADD, 11, {kActivation, kSkipped}},
    pool(Op::AVERAGE_POOL_2D),
    {Op::BATCH_MATMUL, 101, {NNC_FIELD(kFlag, adjoint_lhs), NNC_FIELD(kFlag, adjoint_rhs), kSkipped}},
    {Op::BIDIRECTIONAL_SEQUENCE_LSTM, 69, {kActivation, kCellClip, kProjClip, kMerge, NNC_FIELD(kFlagOn, time_major), kSkipped}},
    {Op::BIDIRECTIONAL_SEQUENCE_RNN, 70, {kTimeMajor, kActivation, kMerge, kSkipped}},
    {Op::CALL, 16, {kFirstGraph}},
    {Op::CALL_ONCE, 103, {kFirstGraph}},
    {Op::CONCATENATION, 10, {kAxis, kActivation}},
    {Op::CONV_2D, 1, {kPadding, kStrideW, kStrideH, kActivation, kDilationW, kDilationH, kSkipped}},
    {Op::CUMSUM, 102, {NNC_FIELD(kFlag, exclusive), NNC_FIELD(kFlag, reverse)}},
    {Op::DEPTH_TO_SPACE, 94, {NNC_FIELD(kWord, block_size)}},
    {Op::DEPTHWISE_CONV_2D, 2, {kPadding, kStrideW, kStrideH, kSkipped, kActivation, kDilationW, kDilationH}},
    {Op::DIV, 29, {kActivation}},
    {Op::FULLY_CONNECTED, 8, {kActivation, kRefused, kKeepDims, kSkipped, kSkipped}},
    {Op::GATHER, 23, {kAxis, kBatchDims}},
    {Op::GELU, 116, {NNC_FIELD(kFlag, approximate)}},
    {Op::IF, 92, {kFirstGraph, kSecondGraph}},
    {Op::INSTANCE_NORM, 254, {NNC_FIELD(kWord, epsilon), kActivation}},
    {Op::L2_NORMALIZATION, 12, {kActivation}},
    pool(Op::L2_POOL_2D),
    {Op::LEAKY_RELU, 75, {kAlpha}},
    {Op::LOCAL_RESPONSE_NORMALIZATION, 13, {NNC_FIELD(kWord, radius), NNC_FIELD(kWord, bias), kAlpha, kBeta}},
    {Op::LSH_PROJECTION, 4, {kMode}},
    {Op::LSTM, 14, {kActivation, kCellClip, kProjClip, kMode, kSkipped}},
    pool(Op::MAX_POOL_2D),
    reducer(Op::MEAN),
    {Op::MIRROR_PAD, 77, {kMode}},
    {Op::MUL, 21, {kActivation}},
    {Op::ONE_HOT, 61, {kAxis}},
    {Op::PACK, 59, {kSkipped, kAxis}},
    reducer(Op::REDUCE_ALL),
    reducer(Op::REDUCE_ANY),
    reducer(Op::REDUCE_MAX),
    reducer(Op::REDUCE_MIN),
    reducer(Op::REDUCE_PROD),
    {Op::RESHAPE, 17, {NNC_FIELD(kVector, dims)}},
    {Op::RESIZE_BILINEAR, 15, {kSkipped, kSkipped, kCorners, kCentres}},
    {Op::RESIZE_NEAREST_NEIGHBOR, 74, {kCorners, kCentres}},
    {Op::REVERSE_SEQUENCE, 87, {kAxis, kBatchDims}},
    {Op::RNN, 7, {kActivation, kSkipped}},
    {Op::SOFTMAX, 9, {kBeta}},
    {Op::SPACE_TO_DEPTH, 19, {NNC_FIELD(kWord, block_size)}},
    {Op::SQUEEZE, 30, {NNC_FIELD(kVector, dims)}},
    {Op::STRIDED_SLICE, 32, {NNC_FIELD(kWord, begin_mask), NNC_FIELD(kWord, end_mask), NNC_FIELD(kWord, ellipsis_mask),
                             NNC_FIELD(kWord, new_axis_mask), NNC_FIELD(kWord, shrink_axis_mask), NNC_FIELD(kFlag, offset)}},
    {Op::SUB, 28, {kActivation, kSkipped}},
    reducer(Op::SUM),
    {Op::SVDF, 6, {NNC_FIELD(kWord, rank), kActivation, kSkipped}},
    {Op::TRANSPOSE_CONV, 49, {kPadding, kStrideW, kStrideH, kActivation, kSkipped}},
    {Op::UNIDIRECTIONAL_SEQUENCE_LSTM, 71, {kActivation, kCellClip, kProjClip, kTimeMajor, kSkipped, kRefused}},
    {Op::UNIDIRECTIONAL_SEQUENCE_RNN, 31, {kTimeMajor, kActivation, kSkipped}},
    {Op::UNPACK, 64, {kSkipped, kAxis}},
    {Op::VAR_HANDLE, 111, {NNC_FIELD(kText, container), NNC_FIELD(kText, shared_name)}},
    {Op::WHILE, 93, {kFirstGraph, kSecondGraph}},
};
// clang-format on

// False if the runtime does not honour the value.
bool read_field(Table table, int number, Field field, Options& options) {
  const auto put = [&](auto value) {
    return memcpy(reinterpret_cast<char*>(&options) + field.offset, &value, sizeof value);
  };
  const auto put_up_to = [&](auto last) {
    return table.get<uint8_t>(number) <= int(last) && put(int32_t(table.get<uint8_t>(number)));
  };
  // clang-format off
  switch (field.kind) {
    case Field::kEnd: return !table.has(number);
    case Field::kSkipped: return true;
    case Field::kRefused: return !table.flag(number);
    case Field::kWord: case Field::kFactor: return put(table.get<int32_t>(number, field.kind == Field::kFactor));
    case Field::kByte: return put_up_to(INT8_MAX);
    case Field::kFlag: case Field::kFlagOn: return put(table.flag(number, field.kind == Field::kFlagOn));
    case Field::kActivation: return put_up_to(Activation::kSignBit);
    case Field::kPadding: return put_up_to(Padding::kValid);
    case Field::kVector: return !table.has(number) || put(Span<const int32_t>(table.array<int32_t>(number)));
    case Field::kText: return put(table.text(number));
  }
  // clang-format on
  return false;
}

}  // namespace

bool read_options(Op op, int type, Table table, Options& options, Heap&, Error& error) {
  for (const Layout& layout : kLayouts) {
    if (layout.op != op) continue;
    if (type && type != layout.type) return error.invalid("%s has the options of another operator", name_of(op));
    for (int number = 0; number < kMostFields; ++number) {
      if (read_field(type ? table : Table(), number, layout.fields[number], options)) continue;
      return error.unsupported("%s has a value in field %d of its options that the runtime lacks", name_of(op), number);
    }
  }
  return true;
}

}  // namespace nnc::rt
