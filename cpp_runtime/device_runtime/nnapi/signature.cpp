#include "nnapi/signature.h"

#include <stdio.h>
#include <string.h>

#include "operators/box.h"

namespace nnc::rt::nnapi {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Matches the operands of one operation against one form.
class Matcher {
 public:
  Matcher(const char* form, uint32_t types, Span<const Operand> operands)
      : next_(form), types_(types), operands_(operands) {}

  // Takes the form's next list of operands.
  bool match(Span<const uint32_t> indices, Operation::Use* uses) {
    size_t k = 0;
    while (*next_ && *next_ != '>' && *next_ != '|') {
      if (*next_ == '[' && k == indices.size) {
        next_ += strcspn(next_, ">|");
      } else if (*next_ == '[' || *next_ == ' ') {
        ++next_;
      } else if (!match_run(indices, k, uses)) {
        return false;
      }
    }
    if (*next_ == '>') ++next_;
    return k == indices.size;
  }

 private:
  // One letter, with its count and its mark.
  bool match_run(Span<const uint32_t> indices, size_t& k, Operation::Use* uses) {
    size_t count = 0;
    while (is_digit(*next_)) count = 10 * count + size_t(*next_++ - '0');
    const bool is_open = *next_ == '+';
    if (is_open) ++next_;
    const bool is_optional = *next_ == '?';
    if (is_optional) ++next_;
    const char letter = *next_++;
    const size_t least = k + larger<size_t>(count, 1), most = is_open ? indices.size : smaller(least, indices.size);
    for (; k < most && accepts(letter, operands_[indices[k]].type.code); ++k) {
      if (uses) uses[k] = {letter, is_optional};
    }
    return k >= least;
  }

  bool accepts(char letter, int32_t code) {
    if (letter == 'T' && lead_ < 0) lead_ = code;
    const bool is_quantized = lead_ == ANEURALNETWORKS_TENSOR_QUANT8_ASYMM;
    const int32_t real = lead_ == ANEURALNETWORKS_TENSOR_FLOAT16 ? ANEURALNETWORKS_FLOAT16 : ANEURALNETWORKS_FLOAT32;
    switch (letter) {
      case 'T':
        return code == lead_ && (types_ & bit(code));
      case 'A':
        return types_ & bit(code);
      case 'I':
      case 'P':
        return code == ANEURALNETWORKS_TENSOR_INT32;
      case 'B':
        return code == ANEURALNETWORKS_TENSOR_BOOL8;
      case 'Q':
        return code == ANEURALNETWORKS_TENSOR_QUANT8_ASYMM;
      case 'U':
        return code == ANEURALNETWORKS_TENSOR_QUANT16_ASYMM;
      case 'F':
        return code == ANEURALNETWORKS_TENSOR_FLOAT32 || code == ANEURALNETWORKS_TENSOR_FLOAT16;
      case 'W':
        return code == lead_ || (is_quantized && code == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL);
      case 'C':
        return code == (is_quantized ? ANEURALNETWORKS_TENSOR_INT32 : lead_);
      case 'R':
        return code == (is_quantized ? ANEURALNETWORKS_TENSOR_QUANT16_ASYMM : lead_);
      case 'S':
        return code == (is_quantized ? ANEURALNETWORKS_TENSOR_QUANT16_SYMM : lead_);
      case 'i':
        return code == ANEURALNETWORKS_INT32;
      case 'b':
        return code == ANEURALNETWORKS_BOOL;
      case 'f':
        return code == real;
      case 'v':
        return code == (is_quantized ? ANEURALNETWORKS_INT32 : real);
    }
    return false;
  }

  const char* next_;
  uint32_t types_;
  Span<const Operand> operands_;
  int32_t lead_ = -1;
};

// "2 x TENSOR_FLOAT32, INT32", as far as it fits.
struct TypeList {
  TypeList(Span<const uint32_t> indices, Span<const Operand> operands) {
    size_t used = 0;
    for (size_t first = 0, end = 0; first < indices.size && used < sizeof text; first = end) {
      const OperandType& type = operands[indices[first]].type;
      while (end < indices.size && operands[indices[end]].type.code == type.code) ++end;
      char count[32] = "";
      if (end - first > 1) sprintf(count, "%zu x ", end - first);
      used += size_t(snprintf(text + used, sizeof text - used, "%s%s%s", first ? ", " : "", count, type.facts().name));
    }
  }

  char text[200] = "";
};

}  // namespace

bool Operation::match(Span<const Operand> operands, Error& error) {
  form = 0;
  for (const char* text = signature->forms; text; ++form) {
    Matcher matcher(text, signature->types, operands);
    if (matcher.match(inputs, uses.data) && matcher.match(outputs, nullptr)) return true;
    if ((text = strchr(text, '|'))) ++text;
  }
  return error.invalid("%s has no form with the inputs (%s) and the outputs (%s)", signature->name,
                       TypeList(inputs, operands).text, TypeList(outputs, operands).text);
}

bool Operation::is_parameter(size_t k) const {
  return has_shapes_from_data(signature->op) || strchr("Pibfv", uses[k].letter);
}

}  // namespace nnc::rt::nnapi
