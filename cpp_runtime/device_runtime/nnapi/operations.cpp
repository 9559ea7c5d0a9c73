// Every operation of NNAPI 1.2. Where there are two forms with padding, the explicit one comes first.
#include "nnapi/rules.h"

namespace nnc::rt::nnapi {
namespace {

constexpr uint32_t kFloats = bit(ANEURALNETWORKS_TENSOR_FLOAT32) | bit(ANEURALNETWORKS_TENSOR_FLOAT16);
constexpr uint32_t kInt32 = bit(ANEURALNETWORKS_TENSOR_INT32);
constexpr uint32_t kQuant8 = bit(ANEURALNETWORKS_TENSOR_QUANT8_ASYMM);
constexpr uint32_t kSigned8 =
    bit(ANEURALNETWORKS_TENSOR_QUANT8_SYMM) | bit(ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL);
constexpr uint32_t kBool = bit(ANEURALNETWORKS_TENSOR_BOOL8);

constexpr char kPool[] = "T 9i [b > T | T 6i [b > T";

// Input weights, recurrent weights, peepholes, biases and the projection.
#define NNC_LSTM_CELL " ?T3T ?T3T 3?T ?T3T 2?T "
constexpr char kLstm[] = "T" NNC_LSTM_CELL "TT i ff [4?T > 4T";
constexpr char kSequenceLstm[] = "T" NNC_LSTM_CELL "TT i ff b 4?T > T";
constexpr char kBidirectionalLstm[] = "T" NNC_LSTM_CELL NNC_LSTM_CELL "4T 9?T i ff bb 8?T > T [T";

#define NNC_RENAMED(name, op, types, forms, rule) {ANEURALNETWORKS_##name, #name, types, forms, rules::rule, Op::op}
#define NNC_OPERATION(name, types, forms, rule) NNC_RENAMED(name, name, types, forms, rule)

constexpr Signature kSignatures[] = {
    NNC_OPERATION(ADD, kFloats | kQuant8, "TT i > T", pointwise),
    NNC_OPERATION(AVERAGE_POOL_2D, kFloats | kQuant8, kPool, pool),
    NNC_OPERATION(CONCATENATION, kFloats | kQuant8, "+T i > T", concatenation),
    NNC_OPERATION(CONV_2D, kFloats | kQuant8, "TWC 7i [b [ii > T | TWC 4i [b [ii > T", convolution),
    NNC_OPERATION(DEPTHWISE_CONV_2D, kFloats | kQuant8, "TWC 8i [b [ii > T | TWC 5i [b [ii > T", depthwise_convolution),
    NNC_OPERATION(DEPTH_TO_SPACE, kFloats | kQuant8, "T i [b > T", depth_blocks),
    NNC_OPERATION(DEQUANTIZE, kQuant8 | kSigned8, "T > F", direct),
    NNC_OPERATION(EMBEDDING_LOOKUP, kFloats | kInt32 | kQuant8, "IT > T", direct),
    NNC_OPERATION(FLOOR, kFloats, "T > T", pointwise),
    NNC_OPERATION(FULLY_CONNECTED, kFloats | kQuant8, "TTC i > T", fully_connected),
    NNC_OPERATION(HASHTABLE_LOOKUP, kFloats | kInt32 | kQuant8, "IIT > TQ", direct),
    NNC_OPERATION(L2_NORMALIZATION, kFloats | kQuant8, "T [i > T", l2_normalization),
    NNC_OPERATION(L2_POOL_2D, kFloats, kPool, pool),
    NNC_OPERATION(LOCAL_RESPONSE_NORMALIZATION, kFloats, "T i 3f [i > T", local_response_normalization),
    NNC_OPERATION(LOGISTIC, kFloats | kQuant8, "T > T", pointwise),
    NNC_OPERATION(LSH_PROJECTION, kFloats, "TF?T i > I | TI?T i > I | TQ?T i > I", lsh_projection),
    NNC_OPERATION(LSTM, kFloats, kLstm, lstm),
    NNC_OPERATION(MAX_POOL_2D, kFloats | kQuant8, kPool, pool),
    NNC_OPERATION(MUL, kFloats | kQuant8, "TT i > T", pointwise),
    NNC_OPERATION(RELU, kFloats | kQuant8, "T > T", pointwise),
    NNC_RENAMED(RELU1, RELU_N1_TO_1, kFloats | kQuant8, "T > T", pointwise),
    NNC_OPERATION(RELU6, kFloats | kQuant8, "T > T", pointwise),
    NNC_OPERATION(RESHAPE, kFloats | kInt32 | kQuant8, "TP > T", direct),
    NNC_OPERATION(RESIZE_BILINEAR, kFloats | kQuant8, "T ii [b > T | T ff [b > T", resize),
    NNC_OPERATION(RNN, kFloats, "5T i > TT", rnn),
    NNC_OPERATION(SOFTMAX, kFloats | kQuant8, "T f [i > T", softmax),
    NNC_OPERATION(SPACE_TO_DEPTH, kFloats | kQuant8, "T i [b > T", depth_blocks),
    NNC_OPERATION(SVDF, kFloats, "3T ?T T ii > TT", svdf),
    NNC_OPERATION(TANH, kFloats | kQuant8, "T > T", pointwise),
    NNC_OPERATION(BATCH_TO_SPACE_ND, kFloats | kQuant8, "TP [b > T", batch_blocks),
    NNC_OPERATION(DIV, kFloats, "TT i > T", pointwise),
    NNC_OPERATION(MEAN, kFloats | kQuant8, "TP i > T", reduction),
    NNC_OPERATION(PAD, kFloats | kQuant8, "TP > T", direct),
    NNC_OPERATION(SPACE_TO_BATCH_ND, kFloats | kQuant8, "TPP [b > T", batch_blocks),
    NNC_OPERATION(SQUEEZE, kFloats | kQuant8, "T ?P > T", squeeze),
    NNC_OPERATION(STRIDED_SLICE, kFloats | kQuant8, "T 3P 3i > T", strided_slice),
    NNC_OPERATION(SUB, kFloats | kQuant8, "TT i > T", pointwise),
    NNC_OPERATION(TRANSPOSE, kFloats | kQuant8, "T ?P > T", transpose),
    NNC_OPERATION(ABS, kFloats, "T > T", pointwise),
    NNC_RENAMED(ARGMAX, ARG_MAX, kFloats | kInt32 | kQuant8, "T i > I", arg_extreme),
    NNC_RENAMED(ARGMIN, ARG_MIN, kFloats | kInt32 | kQuant8, "T i > I", arg_extreme),
    NNC_OPERATION(AXIS_ALIGNED_BBOX_TRANSFORM, kFloats, "TTIT > T | UQIU > U", boxes),
    NNC_OPERATION(BIDIRECTIONAL_SEQUENCE_LSTM, kFloats, kBidirectionalLstm, lstm),
    NNC_OPERATION(BIDIRECTIONAL_SEQUENCE_RNN, kFloats, "9T 3?T i bb > T [T", rnn),
    NNC_OPERATION(BOX_WITH_NMS_LIMIT, kFloats | kQuant8, "TRI f ii 3f > TRII", boxes),
    NNC_OPERATION(CAST, kFloats | kInt32 | kQuant8, "A > A", cast),
    NNC_OPERATION(CHANNEL_SHUFFLE, kFloats | kQuant8, "T ii > T", direct),
    NNC_OPERATION(DETECTION_POSTPROCESSING, kFloats, "3T 4f b 3i ff b > TTII", direct),
    NNC_OPERATION(EQUAL, kFloats | kInt32 | kQuant8 | kBool, "TT > B", pointwise),
    NNC_OPERATION(EXP, kFloats, "T > T", pointwise),
    NNC_OPERATION(EXPAND_DIMS, kFloats | kInt32 | kQuant8, "T i > T", direct),
    NNC_OPERATION(GATHER, kFloats | kInt32 | kQuant8, "T i I > T", gather),
    NNC_OPERATION(GENERATE_PROPOSALS, kFloats | kQuant8, "TTSR ff ii ff b > TRI", boxes_from_images),
    NNC_OPERATION(GREATER, kFloats | kInt32 | kQuant8 | kBool, "TT > B", pointwise),
    NNC_OPERATION(GREATER_EQUAL, kFloats | kInt32 | kQuant8 | kBool, "TT > B", pointwise),
    NNC_RENAMED(GROUPED_CONV_2D, CONV_2D, kFloats | kQuant8, "TWC 8i b > T | TWC 5i b > T", grouped_convolution),
    NNC_OPERATION(HEATMAP_MAX_KEYPOINT, kFloats | kQuant8, "TR b > TR", boxes_from_images),
    NNC_RENAMED(INSTANCE_NORMALIZATION, INSTANCE_NORM, kFloats, "T 3f b > T", instance_normalization),
    NNC_OPERATION(LESS, kFloats | kInt32 | kQuant8 | kBool, "TT > B", pointwise),
    NNC_OPERATION(LESS_EQUAL, kFloats | kInt32 | kQuant8 | kBool, "TT > B", pointwise),
    NNC_OPERATION(LOG, kFloats, "T > T", pointwise),
    NNC_OPERATION(LOGICAL_AND, kBool, "TT > T", pointwise),
    NNC_OPERATION(LOGICAL_NOT, kBool, "T > T", pointwise),
    NNC_OPERATION(LOGICAL_OR, kBool, "TT > T", pointwise),
    NNC_OPERATION(LOG_SOFTMAX, kFloats, "T f i > T", softmax),
    NNC_OPERATION(MAXIMUM, kFloats | kInt32 | kQuant8, "TT > T", pointwise),
    NNC_OPERATION(MINIMUM, kFloats | kInt32 | kQuant8, "TT > T", pointwise),
    NNC_OPERATION(NEG, kFloats | kInt32, "T > T", pointwise),
    NNC_OPERATION(NOT_EQUAL, kFloats | kInt32 | kQuant8 | kBool, "TT > B", pointwise),
    NNC_RENAMED(PAD_V2, PADV2, kFloats | kQuant8, "TP v > T", pad_v2),
    NNC_OPERATION(POW, kFloats, "TT > T", pointwise),
    NNC_OPERATION(PRELU, kFloats | kQuant8, "TT > T", pointwise),
    NNC_OPERATION(QUANTIZE, kFloats, "T > Q", pointwise),
    NNC_OPERATION(QUANTIZED_16BIT_LSTM, kQuant8, "9T 4I ST > ST", direct),
    NNC_OPERATION(RANDOM_MULTINOMIAL, kFloats, "T i I > I", direct),
    NNC_OPERATION(REDUCE_ALL, kBool, "TP b > T", reduction),
    NNC_OPERATION(REDUCE_ANY, kBool, "TP b > T", reduction),
    NNC_OPERATION(REDUCE_MAX, kFloats | kQuant8, "TP b > T", reduction),
    NNC_OPERATION(REDUCE_MIN, kFloats | kQuant8, "TP b > T", reduction),
    NNC_OPERATION(REDUCE_PROD, kFloats, "TP b > T", reduction),
    NNC_RENAMED(REDUCE_SUM, SUM, kFloats, "TP b > T", reduction),
    NNC_OPERATION(ROI_ALIGN, kFloats | kQuant8, "TRI ii ff ii b > T", regions),
    NNC_OPERATION(ROI_POOLING, kFloats | kQuant8, "TRI ii ff b > T", regions),
    NNC_OPERATION(RSQRT, kFloats, "T > T", pointwise),
    NNC_OPERATION(SELECT, kFloats | kInt32 | kQuant8, "BTT > T", pointwise),
    NNC_OPERATION(SIN, kFloats, "T > T", pointwise),
    NNC_OPERATION(SLICE, kFloats | kInt32 | kQuant8, "TPP > T", direct),
    NNC_OPERATION(SPLIT, kFloats | kInt32 | kQuant8, "T ii > +T", split),
    NNC_OPERATION(SQRT, kFloats, "T > T", pointwise),
    NNC_OPERATION(TILE, kFloats | kInt32 | kQuant8, "TP > T", direct),
    NNC_OPERATION(TOPK_V2, kFloats | kInt32 | kQuant8, "T i > TI", direct),
    NNC_RENAMED(TRANSPOSE_CONV_2D, TRANSPOSE_CONV, kFloats | kQuant8, "TWC 7i b > T | TWC P 4i b > T",
                transposed_convolution),
    NNC_OPERATION(UNIDIRECTIONAL_SEQUENCE_LSTM, kFloats, kSequenceLstm, lstm),
    NNC_OPERATION(UNIDIRECTIONAL_SEQUENCE_RNN, kFloats, "5T ii > T", rnn),
    NNC_OPERATION(RESIZE_NEAREST_NEIGHBOR, kFloats | kQuant8, "T ii b > T | T ff b > T", resize),
};

}  // namespace

const Signature* find_signature(int32_t code) {
  for (const Signature& signature : kSignatures) {
    if (signature.code == code) return &signature;
  }
  return nullptr;
}

}  // namespace nnc::rt::nnapi
