// Custom operators whose kernels a package carries. Shape rules are Python, so the package has a function for each call
// in its graph, with the shapes and the attributes compiled in, and the manifest says which call each is for.
#pragma once

#include "graph/operator.h"
#include "package/library.h"

namespace nnc::rt {

// It loads a library when a plan first needs one, and must outlive that plan.
struct PackagedKernels {
  Package& package;
  bool is_forbidden;
  Library library = {};

  bool has(const char* code) const;
  void define(CustomOperator& custom);
};

}  // namespace nnc::rt
