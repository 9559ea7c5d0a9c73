#include "graph/op_codes.h"

namespace nnc::rt {

const char* name_of(Op op) {
  switch (op) {
#define NNC_CASE(name, code) \
  case Op::name:             \
    return #name;
    NNC_OP_CODES(NNC_CASE)
  }
  return nullptr;
}

}  // namespace nnc::rt
