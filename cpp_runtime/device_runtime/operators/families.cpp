#include "operators/families.h"

namespace nnc::rt {

const Operator* find_operator(Op op) {
  static const Family* const kFamilies[] = {nullptr};
  for (const Family* family : kFamilies) {
    if (!family) continue;
    for (const Operator& each : *family) {
      if (each.op == op) return &each;
    }
  }
  return nullptr;
}

}  // namespace nnc::rt
